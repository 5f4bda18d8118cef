"""Which items each row of a profile has timed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dlasplit.guide.layout import ON_DLA, Layout, Seating
from dlasplit_workers.board import Measurement, Row
from dlasplit_workers.reading.profile import waiting_copy


class Reading(NamedTuple):
    """Rows whose times add up to those of the items. With no row, the items took no time."""

    items: tuple[int, ...]
    rows: tuple[Row, ...]


def read_profile(layout: Layout, seating: Seating, measurement: Measurement) -> list[Reading]:
    """Rows that share an item are joined. So are the rows and the items that nothing names."""
    rows = measurement.profile
    if not any(row.ms > 0 for row in rows):
        return []
    if measurement.subgraphs and not any(row.kind == "dla" for row in rows):
        return []
    named = list(_named_items(layout, seating, measurement))
    unseen = set(layout.items(seating, 0).tolist()).difference(*named)
    nameless = [at for at, items in enumerate(named) if not items and rows[at].ms > 0]
    for at in nameless:
        is_layer = rows[at].kind in ("gpu", "dla")
        named[at] = {item for item in unseen if layout.is_layer(item) == is_layer}
    for at in reversed(nameless):  # as a change of layout, which its reader needs
        named[at] = named[at] or next(filter(None, named[at + 1 :] + named[at::-1]), set())
    for subgraph, copy in _late_bookings(rows):
        named[copy] = named[copy] | named[subgraph]

    readings = [Reading((item,), ()) for item in sorted(unseen.difference(*named))]
    for some in _overlapping(named):
        items = sorted(set().union(*(named[at] for at in some)))
        launches = [layout.launch for at in some if rows[at].kind == "dla"]
        readings.append(Reading((*items, *launches), tuple(rows[at] for at in some)))
    return readings


def _named_items(layout: Layout, seating: Seating, measurement: Measurement) -> Iterator[set[int]]:
    copies: dict[str | None, set[int]] = defaultdict(set)
    inside: dict[int, set[int]] = defaultdict(set)  # the DLA changes precision in no row of its own
    for at, written, read in layout.conversions(seating):
        link, item = layout.links[at], layout.conversion(at, written, read)
        if ON_DLA[written] and ON_DLA[read]:
            inside[next(group for group in link.readers if seating[group] == read)].add(item)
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
        here = [group for group in groups if ON_DLA[seating[group]] == (row.kind == "dla")]
        layers = {layout.layer(group, seating[group]) for group in here}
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
