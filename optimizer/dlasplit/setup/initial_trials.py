"""The plans that are built before the sampler is asked: another study's best, and the baselines."""

from collections.abc import Sequence

from dlasplit.selection.baselines import baselines
from dlasplit.study.settings import BoardSettings, InitialTrial, Settings
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import CHOICE_NAMED, Choice
from dlasplit_spaces.space.records import SearchSpace


def baseline_trial(space: SearchSpace, baseline: Choice) -> InitialTrial:
    return InitialTrial(space.params(space.automatic_plan(baseline).layers), str(baseline))


def nearest_initial_trials(
    trials: Sequence[TrialView], space: SearchSpace
) -> tuple[InitialTrial, ...]:
    """Another study's plans, as near as this space has them. A new node goes to the GPU."""
    openings = []
    for one in trials:
        variant = space.variant_of(one.plan)
        layers = dict.fromkeys(variant.graph.named, Choice("gpu", "fp16")) | dict(one.plan.layers)
        settings = {
            name: one.params[name]
            for name, choices in space.switches.items()
            if one.params.get(name) in choices
        }
        initial_trial = InitialTrial(variant.params(layers) | settings)
        if one.baseline and one.baseline.precision in space.precisions and space.dla_nodes:
            initial_trial = baseline_trial(space, one.baseline)
        if initial_trial not in openings:
            openings.append(initial_trial)
    return tuple(openings)


def missing_initial_trials(
    settings: Settings, space: SearchSpace, trials: Sequence[TrialView]
) -> list[InitialTrial]:
    usual = (baseline_trial(space, choice) for choice in baselines(space, settings.probe))
    return [
        initial_trial
        for initial_trial in (*settings.starts, *usual)
        if not any(
            one.baseline == CHOICE_NAMED.get(initial_trial.baseline or "")
            and one.params == initial_trial.params
            for one in trials
        )
    ]


def deserves_more_time(trial: TrialView, where: BoardSettings) -> bool:
    """Whether it is a baseline that timed out, and a build now has longer than it had."""
    record, failure = trial.record, trial.failure
    if not (trial.baseline and record and failure and failure.kind == "timed-out"):
        return False
    if record.build_timeout_s is None:
        return (where.max_build_s or where.build_timeout_s) > record.seconds
    return where.build_timeout_s > record.build_timeout_s
