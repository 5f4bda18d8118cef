"""Trying the build options one at a time, once the placement is settled.

The cost model cannot predict what they do. So each setting is built once on the leading plan, and
stays if it wins.
"""

from collections.abc import Callable, Iterator, Sequence

from dlasplit.goal import Goal
from dlasplit.selection.ranking import closest, ranked
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import Plan, has_dla
from dlasplit_spaces.space.engine_parameters import DLA_OPTIONS, INPUTS, OPTIONS, OUTPUTS
from dlasplit_spaces.space.records import Params, SearchSpace

_IO_PARAMETERS = (INPUTS, OUTPUTS)


def changes_options(space: SearchSpace, trial: TrialView) -> bool:
    """Tell whether a trial has other build options than its variant has by default."""
    return _has_other_options(space, trial.plan)


def _has_other_options(space: SearchSpace, plan: Plan) -> bool:
    return plan.options != space.variant_of(plan).usual_options(plan.layers)


def propose_options(
    space: SearchSpace,
    goal: Goal,
    trials: Sequence[TrialView],
    best_with_free_io: Callable[[], Params | None],
) -> Params | None:
    """Return the next untried build options, or `None` if none is left or a placement is pending.

    `best_with_free_io` gives the plan that would be best if the DLA's inputs and outputs needed no
    conversion.
    """
    ranking = ranked(trials, goal)
    leader = ranking[0] if ranking else closest(trials, goal)
    is_placement_pending = any(
        not trial.record and not changes_options(space, trial) for trial in trials
    )
    if not leader or is_placement_pending or (goal.is_dla_only and leader.baseline):
        return None
    for params in _sweep(space, trials, leader, ranking, best_with_free_io):
        plan = space.plan(params)
        if _has_other_options(space, plan) and all(plan != trial.plan for trial in trials):
            return params
    return None


def _sweep(
    space: SearchSpace,
    trials: Sequence[TrialView],
    leader: TrialView,
    ranking: Sequence[TrialView],
    best_with_free_io: Callable[[], Params | None],
) -> Iterator[Params]:
    """Yield native I/O formats, then each untried setting, and then the winners combined."""
    assert leader.measurement
    start = space.params(leader.measurement.placement) if leader.baseline else leader.params
    native_io = {
        name: space.engine_parameters[name][1]
        for name in _IO_PARAMETERS
        if name in space.engine_parameters
    }
    with_native_io = [trial for trial in trials if trial.plan.options.io]
    if native_io and not with_native_io and (placement := best_with_free_io()):
        yield {**placement, **native_io}
    if not leader.plan.options.io:
        yield {**start, **native_io}
    for name in (*OPTIONS, *_IO_PARAMETERS):
        if name not in space.engine_parameters:
            continue
        # Inputs and outputs went native together, so a plain one beside a native one is untried.
        relevant = trials if name in OPTIONS else with_native_io
        tried = [_effect(space, name, trial.params) for trial in relevant]
        for setting in space.engine_parameters[name]:
            params = {**start, name: setting}
            if _effect(space, name, params) not in tried and _applies(name, space.plan(params)):
                yield params
    yield {**start, **_winning_settings(space, ranking)}


def _effect(space: SearchSpace, name: str, params: Params) -> object:
    """Return what an engine parameter comes to. Several I/O settings may give the same formats."""
    if name in OPTIONS:
        return params[name]
    graph = space.variant(params).graph
    tensors = graph.inputs if name == INPUTS else graph.outputs
    return [port for port in space.plan(params).options.io if port.tensor in tensors]


def _applies(name: str, plan: Plan) -> bool:
    """Tell whether an engine parameter can affect a plan, as the DLA's SRAM cannot without it."""
    return OPTIONS.get(name) not in DLA_OPTIONS or has_dla(plan.layers)


def _winning_settings(space: SearchSpace, ranking: Sequence[TrialView]) -> Params:
    """Return the settings of the trials that beat every plan with the baselines' options.

    Several boards try settings side by side, so no single trial need have them all.
    """
    settings: dict[str, str] = {}
    for trial in ranking:
        if not changes_options(space, trial):
            break
        for name in OPTIONS.keys() & space.engine_parameters.keys():
            if trial.params[name] != space.engine_parameters[name][0]:
                settings.setdefault(name, trial.params[name])
    return settings
