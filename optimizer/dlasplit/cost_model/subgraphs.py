"""Predicting the number of DLA subgraphs that the builder will make of an assignment."""

from collections.abc import Sequence
from dataclasses import dataclass

from dlasplit.cost_model.graph import ON_DLA, Assignment, CostGraph


@dataclass(frozen=True)
class SubgraphCounter:
    """Counts DLA subgraphs, given which groups must run before which.

    A subgraph runs as one unit, so the count is the largest number of times that any path through
    the groups enters the DLA.
    """

    predecessors: tuple[tuple[int, ...], ...]
    """For each group, the groups that it waits for."""

    def count(self, assignment: Assignment) -> int:
        entries: list[int] = []
        for predecessors, choice in zip(self.predecessors, assignment, strict=True):
            paths = []
            for earlier in predecessors:
                enters_dla = ON_DLA[choice] and not ON_DLA[assignment[earlier]]
                paths.append(entries[earlier] + 1 if enters_dla else entries[earlier])
            entries.append(max(paths, default=1 if ON_DLA[choice] else 0))
        return max(entries)


def learn_subgraph_counters(
    cost_graphs: Sequence[CostGraph], engines: Sequence[tuple[CostGraph, Assignment, int]]
) -> dict[CostGraph, SubgraphCounter]:
    """Return a counter for each cost graph, by the rule that best fits the engines' own counts.

    Builders differ: some count as `dataflow_counter` does, and others as `_sequential_counter`.
    """

    def error(counters: dict[CostGraph, SubgraphCounter]) -> int:
        return sum(
            abs(counters[cost_graph].count(assignment) - subgraphs)
            for cost_graph, assignment, subgraphs in engines
        )

    candidates = [
        {cost_graph: rule(cost_graph) for cost_graph in cost_graphs}
        for rule in (dataflow_counter, _sequential_counter)
    ]
    return min(candidates, key=error)


def dataflow_counter(cost_graph: CostGraph) -> SubgraphCounter:
    """Model a builder that joins parallel branches into as few subgraphs as the data allows."""
    writers: list[set[int]] = [set() for _ in range(cost_graph.n_groups)]
    for edge in cost_graph.edges:
        for reader in edge.readers:
            if cost_graph.caller not in (edge.writer, reader):
                writers[reader].add(edge.writer)
    return SubgraphCounter(tuple(tuple(sorted(groups)) for groups in writers))


def _sequential_counter(cost_graph: CostGraph) -> SubgraphCounter:
    """Model a builder that walks the layers in order, and ends a subgraph at every GPU layer."""
    return SubgraphCounter(((), *((group,) for group in range(cost_graph.n_groups - 1))))
