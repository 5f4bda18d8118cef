"""Attributing the rows of a profile to the cost terms that they timed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dlasplit.cost_model.graph import ON_DLA, Assignment, CostGraph
from dlasplit_workers.board import Measurement, Row
from dlasplit_workers.parsers.profile import is_usable, waiting_copy


class RowAttribution(NamedTuple):
    """Rows and terms whose times have the same sum. With no rows, the terms took no time."""

    terms: tuple[int, ...]
    rows: tuple[Row, ...]


def attribute_rows(
    cost_graph: CostGraph, assignment: Assignment, measurement: Measurement
) -> list[RowAttribution]:
    """Divide an engine's rows and terms into the smallest sets that can be told apart.

    Rows that share a term are joined. A row that names no term is matched with the terms of its
    kind that no row names or, failing that, joined to a neighbour. Without a usable profile,
    there are no sets.
    """
    rows = measurement.profile
    if not is_usable(rows, has_dla=bool(measurement.subgraphs)):
        return []
    row_terms = list(_named_terms(cost_graph, assignment, measurement))
    unnamed = set(cost_graph.terms(assignment, subgraphs=0).tolist()).difference(*row_terms)
    nameless = [index for index, terms in enumerate(row_terms) if not terms and rows[index].ms > 0]
    for index in nameless:
        row_terms[index] = {term for term in unnamed if _could_time(rows[index], term, cost_graph)}
    for index in nameless:
        if not row_terms[index]:
            row_terms[index] = row_terms[_nearest_named_row(index, rows, row_terms)]
    for subgraph, copy in _copies_with_dla_time(rows):
        row_terms[copy] = row_terms[copy] | row_terms[subgraph]

    # A subgraph's launch is attributed together with the subgraph's first group.
    first_groups = (cost_graph.group_of.get(names[0]) for names in measurement.subgraphs if names)
    launches_with = Counter(
        cost_graph.layer_term(group, assignment[group])
        for group in first_groups
        if group is not None
    )
    attributions = [RowAttribution((term,), ()) for term in sorted(unnamed.difference(*row_terms))]
    for joined in _connected_rows(row_terms):
        terms = sorted(set().union(*(row_terms[index] for index in joined)))
        launches = [cost_graph.launch_term] * sum(launches_with[term] for term in terms)
        attributions.append(
            RowAttribution((*terms, *launches), tuple(rows[index] for index in joined))
        )
    return attributions


def _named_terms(
    cost_graph: CostGraph, assignment: Assignment, measurement: Measurement
) -> Iterator[set[int]]:
    """Yield, for each row, the terms of the nodes or the tensor that the row names."""
    copies_of_tensor: dict[str | None, set[int]] = defaultdict(set)
    # A change of precision within the DLA has no row, and is timed with the group that reads it.
    copies_in_group: dict[int, set[int]] = defaultdict(set)
    for index, written, read in cost_graph.conversions(assignment):
        edge, term = cost_graph.edges[index], cost_graph.conversion_term(index, written, read)
        if ON_DLA[written] and ON_DLA[read]:
            reader = next(group for group in edge.readers if assignment[group] == read)
            copies_in_group[reader].add(term)
        else:
            copies_of_tensor[edge.tensor].add(term)

    subgraphs = iter(measurement.subgraphs)
    dla_rows = [row for row in measurement.profile if row.kind == "dla"]
    has_row_per_subgraph = len(dla_rows) == len(measurement.subgraphs)
    for row in measurement.profile:
        if row.kind in ("transfer", "reformat"):
            yield copies_of_tensor[row.tensor]
            continue
        is_dla = row.kind == "dla"
        subgraph_nodes = next(subgraphs) if is_dla and has_row_per_subgraph else ()
        names = row.nodes or subgraph_nodes
        groups = {cost_graph.group_of[name] for name in names if name in cost_graph.group_of}
        on_device = [group for group in groups if ON_DLA[assignment[group]] == is_dla]
        layers = {cost_graph.layer_term(group, assignment[group]) for group in on_device}
        yield layers.union(*(copies_in_group[group] for group in on_device))


def _could_time(row: Row, term: int, cost_graph: CostGraph) -> bool:
    """Tell whether a row is of the kind in which a term's time would appear."""
    if not cost_graph.masks["gpu-time"][term]:
        return row.kind == "dla"
    if cost_graph.is_layer_term(term):
        return row.kind == "gpu"
    return row.kind in ("transfer", "reformat")


def _nearest_named_row(index: int, rows: Sequence[Row], row_terms: Sequence[set[int]]) -> int:
    """Return the nearest row with terms, preferably on the same device. The later wins a tie."""

    def distance(other: int) -> tuple[bool, bool, float]:
        is_on_other_device = (rows[other].kind == "dla") != (rows[index].kind == "dla")
        return not row_terms[other], is_on_other_device, abs(other - index - 0.25)

    return min(range(len(rows)), key=distance)


def _copies_with_dla_time(rows: Sequence[Row]) -> list[tuple[int, int]]:
    """Pair each subgraph's row with the next copy's, if the copies seem to hold the DLA's time.

    Older versions of TensorRT report it there.
    """
    pairs = [
        (index, copy)
        for index, row in enumerate(rows)
        if row.kind == "dla" and (copy := waiting_copy(rows, index)) is not None
    ]
    copies_take_longer = sum(rows[copy].ms - rows[subgraph].ms for subgraph, copy in pairs) > 0
    return pairs if copies_take_longer else []


def _connected_rows(row_terms: Sequence[set[int]]) -> list[list[int]]:
    """Return the connected components of the rows that have terms, where a shared term connects."""
    parent = list(range(len(row_terms)))

    def find(row: int) -> int:
        while parent[row] != row:
            parent[row] = parent[parent[row]]
            row = parent[row]
        return row

    first_row: dict[int, int] = {}
    for row, terms in enumerate(row_terms):
        for term in terms:
            parent[find(first_row.setdefault(term, row))] = find(row)
    components = defaultdict(list)
    for row, terms in enumerate(row_terms):
        if terms:
            components[find(row)].append(row)
    return list(components.values())
