"""Which items each row of a profile has timed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dlasplit.cost_model.graph import ON_DLA, Assignment, CostGraph
from dlasplit_workers.board import Measurement, Row
from dlasplit_workers.parsers.profile import is_usable, waiting_copy


class RowAttribution(NamedTuple):
    """Rows whose times add up to those of the items. With no row, the items took no time."""

    items: tuple[int, ...]
    rows: tuple[Row, ...]


def read_profile(
    layout: CostGraph, assignment: Assignment, measurement: Measurement
) -> list[RowAttribution]:
    """Rows that share an item are joined. So are the rows and the items that nothing names."""
    rows = measurement.profile
    if not is_usable(rows, has_dla=bool(measurement.subgraphs)):
        return []
    named = list(_named_items(layout, assignment, measurement))
    unseen = set(layout.items(assignment, 0).tolist()).difference(*named)
    nameless = [at for at, items in enumerate(named) if not items and rows[at].ms > 0]
    for at in nameless:
        named[at] = {item for item in unseen if _could_be_in(rows[at], item, layout)}
    for at in nameless:
        named[at] = named[at] or named[_companion(at, rows, named)]
    for subgraph, copy in _late_bookings(rows):
        named[copy] = named[copy] | named[subgraph]

    firsts = (layout.group_of.get(names[0]) for names in measurement.subgraphs if names)
    launched = Counter(layout.layer(at, assignment[at]) for at in firsts if at is not None)
    readings = [RowAttribution((item,), ()) for item in sorted(unseen.difference(*named))]
    for some in _overlapping(named):
        items = sorted(set().union(*(named[at] for at in some)))
        launches = [layout.launch] * sum(launched[item] for item in items)
        readings.append(RowAttribution((*items, *launches), tuple(rows[at] for at in some)))
    return readings


def _could_be_in(row: Row, item: int, layout: CostGraph) -> bool:
    if not layout.parts["gpu-time"][item]:
        return row.kind == "dla"
    return row.kind == "gpu" if layout.is_layer(item) else row.kind in ("transfer", "reformat")


def _companion(at: int, rows: Sequence[Row], named: Sequence[set[int]]) -> int:
    """The row that one with no item of its own serves: the nearest on its device, best the next."""

    def distance(other: int) -> tuple[bool, bool, float]:
        is_elsewhere = (rows[other].kind == "dla") != (rows[at].kind == "dla")
        return not named[other], is_elsewhere, abs(other - at - 0.25)

    return min(range(len(rows)), key=distance)


def _named_items(
    layout: CostGraph, assignment: Assignment, measurement: Measurement
) -> Iterator[set[int]]:
    copies: dict[str | None, set[int]] = defaultdict(set)
    inside: dict[int, set[int]] = defaultdict(set)  # the DLA changes precision in no row of its own
    for at, written, read in layout.conversions(assignment):
        link, item = layout.links[at], layout.conversion(at, written, read)
        if ON_DLA[written] and ON_DLA[read]:
            inside[next(group for group in link.readers if assignment[group] == read)].add(item)
        else:
            copies[link.tensor].add(item)
    subgraphs = iter(measurement.subgraphs)
    is_paired = Counter(row.kind for row in measurement.profile)["dla"] == len(
        measurement.subgraphs
    )
    for row in measurement.profile:
        if row.kind in ("transfer", "reformat"):
            yield copies[row.tensor]
            continue
        listed = next(subgraphs) if row.kind == "dla" and is_paired else ()
        groups = {layout.group_of[name] for name in row.nodes or listed if name in layout.group_of}
        here = [group for group in groups if ON_DLA[assignment[group]] == (row.kind == "dla")]
        layers = {layout.layer(group, assignment[group]) for group in here}
        yield layers.union(*(inside[group] for group in here))


def _late_bookings(rows: Sequence[Row]) -> list[tuple[int, int]]:
    """Each subgraph with the copy behind it, if that is where this stack books the DLA's time."""
    subgraphs = (at for at, row in enumerate(rows) if row.kind == "dla")
    pairs = [(at, copy) for at in subgraphs if (copy := waiting_copy(rows, at)) is not None]
    return pairs if sum(rows[copy].ms - rows[at].ms for at, copy in pairs) > 0 else []


def _overlapping(named: Sequence[set[int]]) -> list[list[int]]:
    """The rows, gathered so that no two gatherings have an item in common."""
    leader = list(range(len(named)))

    def find(at: int) -> int:
        while leader[at] != at:
            leader[at] = leader[leader[at]]
            at = leader[at]
        return at

    first_row: dict[int, int] = {}
    for at, items in enumerate(named):
        for item in items:
            leader[find(first_row.setdefault(item, at))] = find(at)
    gathered = defaultdict(list)
    for at, items in enumerate(named):
        if items:
            gathered[find(at)].append(at)
    return list(gathered.values())
