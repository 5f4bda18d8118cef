"""Predicting the number of DLA subgraphs that the builder will make of an assignment."""

from collections.abc import Collection, Sequence

import numpy as np

from dlasplit.cost_model.graph import ON_DLA, Assignment, CostGraph, Indices
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.study.trials import TrialView


class SubgraphCounter:
    """Counts DLA subgraphs, given the earlier groups that each group waits for.

    A subgraph runs as one unit, so the count is the largest number of times that any path through
    the groups enters the DLA.
    """

    def __init__(self, predecessors: Sequence[Collection[int]]) -> None:
        direct = _without_implied(predecessors)
        pairs = [(earlier, later) for later, groups in enumerate(direct) for earlier in groups]

        self.links: Indices = np.array(pairs, np.intp).reshape(-1, 2).T
        """The groups that are waited for, and in the second row the groups that wait for them."""

        # In a chain, each group but the first waits only for the one before it.
        is_start = np.array([groups != [group - 1] for group, groups in enumerate(direct)])
        self._chain_of = is_start.cumsum() - 1
        self._chain_starts = np.flatnonzero(is_start)
        self._links_of_chains = self.links[:, is_start[self.links[1]]]

    def stretches(self, assignments: Indices) -> Indices:
        """Return the number of each group's stretch, with a row for each assignment.

        The stretches run in the order of their numbers. The odd ones are the DLA's subgraphs, and
        the even ones are the GPU's layers before, between and after them. So a group's number is
        the most changes of device on any path up to it, starting from the GPU.
        """
        on_dla = np.take(ON_DLA, assignments.T)
        # Within a chain that is a running count, to which only an offset must be added.
        counts = np.diff(on_dla, axis=0, prepend=False).cumsum(axis=0, dtype=np.int32)
        offsets = on_dla[self._chain_starts] - counts[self._chain_starts]
        earlier, later = self._links_of_chains
        steps = counts[earlier] - counts[later] + (on_dla[earlier] != on_dla[later])
        chains = self._chain_of[self._links_of_chains].tolist()
        for source, target, step in zip(*chains, steps, strict=True):
            np.maximum(offsets[target], offsets[source] + step, out=offsets[target])
        return np.asarray(counts + offsets[self._chain_of], np.intp).T

    def count(self, assignment: Assignment) -> int:
        return int(count_subgraphs(self.stretches(np.array([assignment])))[0])


def _without_implied(predecessors: Sequence[Collection[int]]) -> list[list[int]]:
    """Return the transitive reduction: the predecessors for which no other of them waits."""
    direct: list[list[int]] = []
    ancestors: list[int] = []  # for each group, a set of bits
    for groups in predecessors:
        kept, reached = [], 0
        for earlier in sorted(groups, reverse=True):
            if not reached >> earlier & 1:
                kept.append(earlier)
                reached |= ancestors[earlier] | 1 << earlier
        direct.append(kept)
        ancestors.append(reached)
    return direct


def count_subgraphs(stretches: Indices) -> Indices:
    """Return the number of DLA subgraphs in each row of stretch numbers."""
    return np.asarray((stretches.max(axis=1) + 1) // 2)


def learn_subgraph_counters(
    index: SharedIndex, trials: Sequence[TrialView]
) -> dict[CostGraph, SubgraphCounter]:
    """Return a counter for each cost graph, by the rule that best fits the engines' own counts.

    Builders differ: some count as `dataflow_counter` does, and others as `_sequential_counter`.
    """

    def error(cost_graph: CostGraph, counter: SubgraphCounter) -> int:
        engines = [
            trial.measurement
            for trial in trials
            if trial.measurement and index.cost_graph_of(trial.plan) is cost_graph
        ]
        if not engines:
            return 0
        assignments = np.array([cost_graph.assignment(engine.placement) for engine in engines])
        counts = count_subgraphs(counter.stretches(assignments))
        return int(np.abs(counts - [len(engine.subgraphs) for engine in engines]).sum())

    candidates = [
        {cost_graph: rule(cost_graph) for cost_graph in index.cost_graphs}
        for rule in (dataflow_counter, _sequential_counter)
    ]
    return min(candidates, key=lambda counters: sum(error(*pair) for pair in counters.items()))


def dataflow_counter(cost_graph: CostGraph) -> SubgraphCounter:
    """Model a builder that joins parallel branches into as few subgraphs as the data allows."""
    writers: list[set[int]] = [set() for _ in range(cost_graph.n_groups)]
    for edge in cost_graph.edges:
        for reader in edge.readers:
            if cost_graph.caller not in (edge.writer, reader):
                writers[reader].add(edge.writer)
    return SubgraphCounter(writers)


def _sequential_counter(cost_graph: CostGraph) -> SubgraphCounter:
    """Model a builder that walks the layers in order, and ends a subgraph at every GPU layer."""
    return SubgraphCounter(((), *((group,) for group in range(cost_graph.n_groups - 1))))
