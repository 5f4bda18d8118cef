"""The trials that come before the sampler's: an earlier study's best plans, and the baselines."""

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
    """Return the points of `space` nearest to another study's plans. New nodes go to the GPU."""
    initial_trials = []
    for trial in trials:
        variant = space.variant_of(trial.plan)
        layers = dict.fromkeys(variant.graph.named, Choice("gpu", "fp16")) | dict(trial.plan.layers)
        settings = {
            name: trial.params[name]
            for name, choices in space.engine_parameters.items()
            if trial.params.get(name) in choices
        }
        initial_trial = InitialTrial(variant.params(layers) | settings)
        if trial.baseline and trial.baseline.precision in space.precisions and space.dla_nodes:
            initial_trial = baseline_trial(space, trial.baseline)
        if initial_trial not in initial_trials:
            initial_trials.append(initial_trial)
    return tuple(initial_trials)


def missing_initial_trials(
    settings: Settings, space: SearchSpace, trials: Sequence[TrialView]
) -> list[InitialTrial]:
    """Return the initial trials that the study does not have yet, in the order to build them."""
    usual = (baseline_trial(space, choice) for choice in baselines(space, settings.probe))
    return [
        initial_trial
        for initial_trial in (*settings.initial_trials, *usual)
        if not any(
            trial.baseline == CHOICE_NAMED.get(initial_trial.baseline or "")
            and trial.params == initial_trial.params
            for trial in trials
        )
    ]


def deserves_more_time(trial: TrialView, boards: BoardSettings) -> bool:
    """Tell whether a trial is a baseline that timed out, and a build now has longer than it had."""
    record, failure = trial.record, trial.failure
    if not (trial.baseline and record and failure and failure.kind == "timed-out"):
        return False
    if record.build_timeout_s is None:
        return (boards.max_build_s or boards.build_timeout_s) > record.seconds
    return boards.build_timeout_s > record.build_timeout_s
