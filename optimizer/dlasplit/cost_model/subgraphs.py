"""How many DLA subgraphs a plan will make."""

from collections.abc import Sequence
from dataclasses import dataclass

from dlasplit.cost_model.graph import ON_DLA, Assignment, CostGraph


@dataclass(frozen=True)
class SubgraphCounter:
    """The groups that each group waits for.

    A subgraph runs as one unit, so there are as many as the most entries into the DLA on any path.
    """

    sources: tuple[tuple[int, ...], ...]

    def subgraphs(self, assignment: Assignment) -> int:
        entries: list[int] = []
        for sources, choice in zip(self.sources, assignment, strict=True):
            here = int(ON_DLA[choice])
            paths = (entries[s] + (here and not ON_DLA[assignment[s]]) for s in sources)
            entries.append(max(paths, default=here))
        return max(entries)


def learn_subgraph_counters(
    layouts: Sequence[CostGraph], engines: Sequence[tuple[CostGraph, Assignment, int]]
) -> dict[CostGraph, SubgraphCounter]:
    """Whichever tells these engines' subgraph counts better.

    One builder joins parallel branches into as few subgraphs as the data's flow allows. Another
    walks the layers in turn, and starts a new subgraph after every GPU layer.
    """
    return min(
        ({layout: rule(layout) for layout in layouts} for rule in (by_flow, _in_turn)),
        key=lambda orders: sum(
            abs(orders[layout].subgraphs(assignment) - count)
            for layout, assignment, count in engines
        ),
    )


def by_flow(layout: CostGraph) -> SubgraphCounter:
    writers: list[set[int]] = [set() for _ in range(layout.outside + 1)]
    for link in layout.links:
        for reader in link.readers:
            writers[reader].add(link.writer)
    return SubgraphCounter(tuple(tuple(sorted(some - {layout.outside})) for some in writers[:-1]))


def _in_turn(layout: CostGraph) -> SubgraphCounter:
    return SubgraphCounter(((), *((group,) for group in range(layout.outside - 1))))
