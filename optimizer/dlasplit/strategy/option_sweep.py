"""Trying the build options, once the placement is settled.

Nothing foretells what they do, so each is tried once on the leading plan, and stays if it wins.
"""

from collections.abc import Callable, Iterator, Sequence

from dlasplit.goal import Goal
from dlasplit.selection.ranking import closest, ranked
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import Plan, has_dla
from dlasplit_spaces.space.engine_parameters import INPUTS, OPTIONS, OUTPUTS
from dlasplit_spaces.space.records import Params, SearchSpace

_SIDES = (INPUTS, OUTPUTS)


def is_tuned(space: SearchSpace, trial: TrialView) -> bool:
    return trial.plan.options != space.options


def next_tuning(
    space: SearchSpace,
    goal: Goal,
    trials: Sequence[TrialView],
    without_reformats: Callable[[], Params | None],
) -> Params | None:
    """`without_reformats` gives the plan that would be best if the DLA's I/O cost nothing."""
    order = ranked(trials, goal)
    leader = order[0] if order else closest(trials, goal)
    if not leader or any(not one.record and not is_tuned(space, one) for one in trials):
        return None
    for params in _moves(space, trials, leader, order, without_reformats):
        plan = space.plan(params)
        if plan.options != space.options and all(plan != one.plan for one in trials):
            return params
    return None


def _moves(
    space: SearchSpace,
    trials: Sequence[TrialView],
    leader: TrialView,
    order: Sequence[TrialView],
    without_reformats: Callable[[], Params | None],
) -> Iterator[Params]:
    assert leader.measurement
    start = space.params(leader.measurement.placement) if leader.baseline else leader.params
    native = {side: space.switches[side][1] for side in _SIDES if side in space.switches}
    is_first = native and not any(one.plan.options.io for one in trials)
    if is_first and (freed := without_reformats()):
        yield {**freed, **native}
    if not leader.plan.options.io:
        yield {**start, **native}
    for switch in (name for name in (*OPTIONS, *_SIDES) if name in space.switches):
        # Both sides go native at once, so a plain one beside a native one is yet to be seen.
        telling = (one for one in trials if switch in OPTIONS or one.plan.options.io)
        seen = [_effect(space, switch, one.params) for one in telling]
        for setting in space.switches[switch]:
            params = {**start, switch: setting}
            if _effect(space, switch, params) not in seen and _matters(switch, space.plan(params)):
                yield params
    yield {**start, **_winning(space, order)}


def _effect(space: SearchSpace, switch: str, params: Params) -> object:
    """Several settings of a side may come to the same formats."""
    if switch in OPTIONS:
        return params[switch]
    names = space.graph.inputs if switch == INPUTS else space.graph.outputs
    return [port for port in space.plan(params).options.io if port.tensor in names]


def _matters(switch: str, plan: Plan) -> bool:
    is_dlas = OPTIONS.get(switch) == "dla_sram_kib"
    return not is_dlas or has_dla(plan.layers)


def _winning(space: SearchSpace, order: Sequence[TrialView]) -> Params:
    """Settings that several boards tried side by side, where they beat every plan without any."""
    settings: dict[str, str] = {}
    for one in order:
        if not is_tuned(space, one):
            break
        for switch in OPTIONS.keys() & space.switches.keys():
            if one.params[switch] != space.switches[switch][0]:
                settings.setdefault(switch, one.params[switch])
    return settings
