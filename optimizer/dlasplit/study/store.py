"""Asking and telling an Optuna study, in steps that may each be the last before a power cut."""

from collections.abc import Iterator

import optuna
from optuna.trial import TrialState

from dlasplit.goal import Goal, constraint_violations, objective_ms
from dlasplit.study.settings import InitialTrial
from dlasplit.study.trials import BASELINE, BuildRecord, view_of, write_record
from dlasplit_spaces.space.records import SearchSpace


def ask(
    study: optuna.Study, space: SearchSpace, initial_trial: InitialTrial | None = None
) -> optuna.Trial:
    """A new trial with a choice for every group: the opening's, or else the sampler's."""
    if initial_trial:
        enqueue(study, initial_trial)
    return with_choices(study.ask(), space)


def enqueue(study: optuna.Study, initial_trial: InitialTrial) -> None:
    marks = {BASELINE: initial_trial.baseline} if initial_trial.baseline else None
    study.enqueue_trial(dict(initial_trial.params), user_attrs=marks)


def unfinished(study: optuna.Study, space: SearchSpace) -> Iterator[optuna.Trial]:
    """The trials that an earlier driver left, under their own numbers."""
    for trial in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
        yield with_choices(optuna.Trial(study, trial._trial_id), space)
    for _ in study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
        yield with_choices(study.ask(), space)


def tell(trial: optuna.Trial, space: SearchSpace, goal: Goal, record: BuildRecord) -> None:
    if (value := enter(trial, space, goal, record)) is None:
        trial.study.tell(trial, state=TrialState.FAIL)
    else:
        trial.study.tell(trial, value)


def enter(trial: optuna.Trial, space: SearchSpace, goal: Goal, record: BuildRecord) -> float | None:
    """Store a record and its constraints, and return the objective, which a failure lacks.

    The record goes in first, since all else can be told again from it.
    """
    write_record(trial, record)
    attempt = view_of(space, trial, record)
    if not attempt.figures:
        return None
    limits = constraint_violations(goal, attempt.figures)
    if space.pins:
        limits["pins"] = len(attempt.broken_pins) / len(space.variant_of(attempt.plan).pins)
    for name in limits.keys() - trial.constraints.keys():
        trial.set_constraint(name, limits[name])
    return objective_ms(goal, attempt.figures)


def with_choices(trial: optuna.Trial, space: SearchSpace) -> optuna.Trial:
    settings = {
        name: trial.suggest_categorical(name, some) for name, some in space.switches.items()
    }
    for name, choices in space.variant(settings).parameters.items():
        trial.suggest_categorical(name, choices)
    return trial
