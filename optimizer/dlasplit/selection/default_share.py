"""How much of a model the DLA can take, and the default share that follows from it."""

from collections.abc import Sequence
from dataclasses import replace

from dlasplit.goal import Goal
from dlasplit.study.trials import TrialView
from dlasplit_spaces.graph.partition import dla_subgraphs
from dlasplit_spaces.space.records import SearchSpace

DEFAULT_SHARE = 0.5


def resolve_defaults(goal: Goal, space: SearchSpace, trials: Sequence[TrialView] = ()) -> Goal:
    """The goal with its DLA share filled in, by what is known so far."""
    if goal.min_dla_share is not None:
        return goal
    if goal.minimize == "gpu-time":
        return replace(goal, min_dla_share=0.0)
    refused = _never_taken(space, trials)
    reach = max(
        _reach(variant, refused | _never_granted(variant, trials)) for variant in space.variants
    )
    return replace(goal, min_dla_share=min(DEFAULT_SHARE, reach))


def _reach(space: SearchSpace, refused: set[str]) -> float:
    """A share that some plan has: that of the largest subgraphs, as many as the board allows."""
    graph = space.graph
    subgraphs = [
        [graph.named[name] for name in names]
        for names in dla_subgraphs(graph, space.dla_nodes - refused)
    ]
    largest = sorted(subgraphs, key=graph.share, reverse=True)[: space.max_subgraphs]
    return graph.share(node for nodes in largest for node in nodes)


def _never_taken(space: SearchSpace, trials: Sequence[TrialView]) -> set[str]:
    """The nodes that stayed off the DLA though it was offered all, and had subgraphs to spare."""
    measured = [(one.baseline, one.measurement) for one in trials if one.measurement]
    if not any(
        baseline and baseline.device == "dla" and len(engine.subgraphs) < space.max_subgraphs
        for baseline, engine in measured
    ):
        return set()
    taken = {name for _, engine in measured for names in engine.subgraphs for name in names}
    return set(space.dla_nodes - taken)


def _never_granted(variant: SearchSpace, trials: Sequence[TrialView]) -> set[str]:
    """A rewritten form has no baselines. It loses the nodes that its plans asked for in vain."""
    asked, taken = set[str](), set[str]()
    for one in trials:
        if variant.rewrites and one.plan.rewrites == variant.rewrites and one.record:
            asked.update(name for name, choice in one.plan.layers.items() if choice.device == "dla")
            taken.update(*(one.measurement.subgraphs if one.measurement else ()))
    return asked - taken
