"""The variants of a model whose plans are worth proposing, given the goal and the trials so far."""

from collections.abc import Sequence

from dlasplit.goal import Goal
from dlasplit.study.trials import TrialView
from dlasplit_spaces.dla.known_build_failures import is_large_convolution
from dlasplit_spaces.plan import SPLIT_ONCE_REFUSED
from dlasplit_spaces.space.records import SearchSpace


def open_variants(space: SearchSpace, goal: Goal, trials: Sequence[TrialView]) -> list[SearchSpace]:
    """Return the variants that can keep the goal.

    A variant with split convolutions is included only once a build has refused a large one. From
    then on, a variant for the DLA alone that still has that convolution is left out.
    """
    refused = _refused_large_convolutions(space, trials)
    able = [one for one in space.variants if one.options.dla_only or not goal.is_dla_only]
    found = [
        variant
        for variant in able
        if (refused or SPLIT_ONCE_REFUSED not in variant.rewrites)
        and not (variant.options.dla_only and refused & variant.graph.named.keys())
    ]
    return found or able or [space]


def _refused_large_convolutions(space: SearchSpace, trials: Sequence[TrialView]) -> set[str]:
    """Return the large convolutions that were asked for the DLA, and that no engine has there."""
    asked, taken = set[str](), set[str]()
    for trial in trials:
        variant = space.variant_of(trial.plan)
        if trial.measurement or (trial.failure and trial.failure.kind == "build-failed"):
            asked.update(
                name
                for name in variant.dla_nodes
                if trial.plan.layers[name].device == "dla"
                and is_large_convolution(variant.graph, variant.graph.named[name])
            )
            taken.update(*(trial.measurement.subgraphs if trial.measurement else ()))
    return asked - taken
