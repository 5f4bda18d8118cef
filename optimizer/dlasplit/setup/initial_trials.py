"""The trials that come before the sampler's: an earlier study's best plans, and the baselines."""

from collections.abc import Sequence

from dlasplit.selection.baselines import baseline_trial, baselines
from dlasplit.selection.skipping import BaselineDecision, decide_baselines
from dlasplit.study.settings import BoardSettings, InitialTrial, Settings
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import Choice
from dlasplit_spaces.space.records import SearchSpace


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


def baseline_decision(
    settings: Settings, space: SearchSpace, trials: Sequence[TrialView]
) -> BaselineDecision:
    """Return what to do about each baseline without a trial. By default, all of them are due."""
    if settings.baselines == "needed":
        return decide_baselines(space, settings.probe, settings.goal, trials)
    present = {trial.baseline for trial in trials}
    due = [choice for choice in baselines(space, settings.probe) if choice not in present]
    return BaselineDecision(due, undecided=[], skipped={})


def missing_initial_trials(
    settings: Settings, space: SearchSpace, trials: Sequence[TrialView]
) -> list[InitialTrial]:
    """Return the initial trials that are due and not in the study, in the order to build them."""
    due = baseline_decision(settings, space, trials).due
    usual = (baseline_trial(space, choice) for choice in due)
    return [
        initial_trial
        for initial_trial in (*settings.initial_trials, *usual)
        if not any(trial.is_of(initial_trial) for trial in trials)
    ]


def deserves_more_time(trial: TrialView, boards: BoardSettings) -> bool:
    """Tell whether a trial is a baseline that timed out, and a build now has longer than it had."""
    record, failure = trial.record, trial.failure
    if not (trial.baseline and record and failure and failure.kind == "timed-out"):
        return False
    if record.build_timeout_s is None:
        return (boards.max_build_s or boards.build_timeout_s) > record.seconds
    return boards.build_timeout_s > record.build_timeout_s
