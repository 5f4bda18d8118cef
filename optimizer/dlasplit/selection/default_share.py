"""The default of `--min-dla-share`, which depends on how much of the model the DLA can take."""

from collections.abc import Sequence
from dataclasses import replace

from dlasplit.goal import DEFAULT_DLA_SHARE, Goal
from dlasplit.study.trials import TrialView
from dlasplit_spaces.graph.partition import dla_subgraphs
from dlasplit_spaces.space.records import SearchSpace


def resolve_defaults(goal: Goal, space: SearchSpace, trials: Sequence[TrialView] = ()) -> Goal:
    """Return the goal with its least DLA share filled in, if the user gave none.

    The share can drop during a search, when builds show that TensorRT keeps nodes off the DLA
    which the probe had accepted.
    """
    if goal.min_dla_share is not None:
        return goal
    if goal.minimize == "gpu-time":
        return replace(goal, min_dla_share=0.0)
    refused = _refused_in_baselines(space, trials)
    reachable = max(
        _reachable_share(variant, refused | _refused_in_plans(variant, trials))
        for variant in space.variants
    )
    return replace(goal, min_dla_share=min(DEFAULT_DLA_SHARE, reachable))


def _reachable_share(space: SearchSpace, refused: set[str]) -> float:
    """Return the share of the largest subgraphs, taking as many of them as the board allows."""
    graph = space.graph
    subgraphs = [
        [graph.named[name] for name in names]
        for names in dla_subgraphs(graph, space.dla_nodes - refused)
    ]
    largest = sorted(subgraphs, key=graph.share, reverse=True)[: space.max_subgraphs]
    return graph.share(node for nodes in largest for node in nodes)


def _refused_in_baselines(space: SearchSpace, trials: Sequence[TrialView]) -> set[str]:
    """Return the nodes that no engine has had on the DLA, once that shows a refusal.

    It does so after a baseline that offered the DLA every node, and had subgraphs to spare.
    """
    measured = [(trial.baseline, trial.measurement) for trial in trials if trial.measurement]
    if not any(
        baseline and baseline.device == "dla" and len(engine.subgraphs) < space.max_subgraphs
        for baseline, engine in measured
    ):
        return set()
    taken = {name for _, engine in measured for names in engine.subgraphs for name in names}
    return set(space.dla_nodes - taken)


def _refused_in_plans(variant: SearchSpace, trials: Sequence[TrialView]) -> set[str]:
    """Return the nodes of a rewritten variant that its plans asked for the DLA and never got it.

    Such a variant has no baselines, so its plans are the only evidence.
    """
    asked, taken = set[str](), set[str]()
    for trial in trials:
        if variant.number and trial.plan.variant == variant.name and trial.record:
            layers = trial.plan.layers
            asked.update(name for name, choice in layers.items() if choice.device == "dla")
            taken.update(*(trial.measurement.subgraphs if trial.measurement else ()))
    return asked - taken
