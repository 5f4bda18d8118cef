"""How much of a model the DLA can take, and the default share that follows from it."""

from collections.abc import Sequence
from dataclasses import replace

from dlasplit.goal import Goal
from dlasplit.study.history import Attempt
from dlasplit_spaces.graph.partition import dla_subgraphs
from dlasplit_spaces.space.records import SearchSpace

DEFAULT_SHARE = 0.5


def settled(goal: Goal, space: SearchSpace, attempts: Sequence[Attempt] = ()) -> Goal:
    """The goal with its DLA share filled in, by what is known so far."""
    if goal.min_dla_share is not None:
        return goal
    share = 0.0 if goal.minimize == "gpu-time" else min(DEFAULT_SHARE, _reach(space, attempts))
    return replace(goal, min_dla_share=share)


def _reach(space: SearchSpace, attempts: Sequence[Attempt]) -> float:
    """A share that some plan has: that of the largest subgraphs, as many as the board allows."""
    graph = space.graph
    subgraphs = [
        [graph.named[name] for name in names]
        for names in dla_subgraphs(graph, space.dla_nodes - _never_taken(space, attempts))
    ]
    largest = sorted(subgraphs, key=graph.share, reverse=True)[: space.max_subgraphs]
    return graph.share(node for nodes in largest for node in nodes)


def _never_taken(space: SearchSpace, attempts: Sequence[Attempt]) -> set[str]:
    """The nodes that stayed off the DLA though it was offered all, and had subgraphs to spare."""
    measured = [(one.baseline, one.measurement) for one in attempts if one.measurement]
    if not any(
        baseline and baseline.device == "dla" and len(engine.subgraphs) < space.max_subgraphs
        for baseline, engine in measured
    ):
        return set()
    taken = {name for _, engine in measured for names in engine.subgraphs for name in names}
    return set(space.dla_nodes - taken)
