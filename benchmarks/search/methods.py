"""The ways of searching that are compared. The rivals that cut use INT8 on both devices."""

import random
from collections.abc import Callable, Container, Iterator, Mapping
from functools import partial
from itertools import groupby, zip_longest

import optuna
from optuna.distributions import BaseDistribution, IntDistribution

from dlasplit.goal import constraint_violations, objective_ms
from dlasplit.samplers.black_box import BlackBoxSampler
from dlasplit.samplers.guided import GuidedSampler
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import Choice
from dlasplit_spaces.space.records import Params
from tests.support.search.lab import Lab


def guided(lab: Lab) -> None:
    lab.drive(GuidedSampler(lab.space, lab.goal, lab.seed, chip=lab.board.probe.chip))


def fallback(lab: Lab) -> None:
    """Build nothing beyond the baselines."""


def longest_run(lab: Lab) -> None:
    """Put the longest run of consecutive layers that the DLA can take on the DLA."""
    groups = list(enumerate(lab.space.groups))
    runs = groupby(groups, lambda pair: pair[1].name in lab.space.dla_nodes)
    able = [list(run) for can, run in runs if can]
    longest = max(able, key=lambda run: sum(len(group.nodes) for _, group in run))
    lab.build(_split(lab, {index for index, _ in longest}))


def single_cuts(lab: Lab) -> None:
    """Give the DLA everything before a cut, or everything behind it.

    Each side first bisects for the limit that binds. Then all cuts are swept, coarsely and finely.
    """
    count = len(lab.space.groups)
    sides: list[Callable[[int], range]] = [range, lambda size: range(count - size, count)]

    def build(params: Params) -> TrialView | None:
        if not lab.is_spent and _is_worth_building(lab, params):
            return lab.build(params)
        return next((earlier for earlier in lab.trials if earlier.params == params), None)

    def bisect(side: Callable[[int], range]) -> Iterator[None]:
        low, high = 0, count
        while high - low > 1:
            params = _split(lab, side(middle := (low + high) // 2))
            if limit_ms := lab.goal.max_latency_ms:
                built = build(params)
                is_beyond = not built or built.timings_ms[0] > limit_ms
                yield
            else:
                is_beyond = _share(lab, params) >= (lab.goal.min_dla_share or 0)
            low, high = (low, middle) if is_beyond else (middle, high)
        for size in range(high, min(high + 2, count)):
            build(_split(lab, side(size)))
            yield

    list(zip_longest(*map(bisect, sides)))
    # The largest power of two that divides a size orders the cuts from coarse to fine.
    for size in sorted(range(1, count), key=lambda size: -(size & -size)):
        for side in sides:
            build(_split(lab, side(size)))


def tpe_over_cuts(lab: Lab) -> None:
    """Let TPE choose the ends of up to two stretches for the DLA.

    A plan that was built already, or has too little on the DLA, costs no build.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=lab.seed))
    count, rng = len(lab.space.groups), random.Random(lab.seed)
    ends: dict[str, BaseDistribution] = dict.fromkeys("abcd", IntDistribution(0, count))
    for earlier in lab.trials:
        whole = count if earlier.baseline and earlier.baseline.device == "dla" else 0
        if earlier.baseline and earlier.baseline.precision == "int8":
            study.enqueue_trial({"a": 0, "b": whole, "c": whole, "d": whole})
            _tell(lab, study.ask(ends), earlier)
    while not lab.is_spent and len(study.trials) < 2 * len(lab.trials) + 100:
        trial = study.ask(ends)
        a, b, c, d = sorted(trial.params.values())
        params = _split(lab, {*range(a, b), *range(c, d)})
        if _is_worth_building(lab, params):
            _tell(lab, trial, lab.build(params))
        elif known := next((earlier for earlier in lab.trials if earlier.params == params), None):
            _tell(lab, trial, known)
            end = rng.choice(list(ends))  # or it would ask for its best plan for ever
            moved = min(count, max(0, trial.params[end] + rng.randint(-6, 6)))
            study.enqueue_trial(trial.params | {end: moved})
        else:
            trial.set_constraint("dla_share", (lab.goal.min_dla_share or 0) - _share(lab, params))
            study.tell(trial, 0)


def _black_box(name: str, lab: Lab) -> None:
    lab.drive(BlackBoxSampler(name, lab.space, lab.goal, lab.seed))


def _split(lab: Lab, on_dla: Container[int]) -> Params:
    """Return the INT8 plan that has the given groups on the DLA, as far as it can take them."""
    return {
        group.name: str(group.nearest(Choice("dla" if index in on_dla else "gpu", "int8")))
        for index, group in enumerate(lab.space.groups)
        if group.name in lab.space.parameters
    }


def _share(lab: Lab, params: Params) -> float:
    graph, layers = lab.space.graph, lab.space.plan(params).layers
    return graph.share(node for node in graph.nodes if layers[node.name].device == "dla")


def _is_worth_building(lab: Lab, params: Params) -> bool:
    is_new = all(earlier.params != params for earlier in lab.trials)
    return is_new and _share(lab, params) >= (lab.goal.min_dla_share or 0)


def _tell(lab: Lab, trial: optuna.Trial, built: TrialView) -> None:
    assert built.figures
    for name, excess in constraint_violations(lab.goal, built.figures).items():
        trial.set_constraint(name, excess)
    trial.study.tell(trial, objective_ms(lab.goal, built.figures))


METHODS: Mapping[str, Callable[[Lab], None]] = {
    "Guided": guided,
    "TensorRT's fallback": fallback,
    "Longest run": longest_run,
    "Single cuts": single_cuts,
    "Random": partial(_black_box, "random"),
    "NSGA-II": partial(_black_box, "nsga2"),
    "TPE per layer": partial(_black_box, "tpe"),
    "TPE over cuts": tpe_over_cuts,
}

SLOW = frozenset({"Random", "NSGA-II", "TPE per layer", "TPE over cuts"})
"""The methods that get a single seed for each problem, since they are slow."""
