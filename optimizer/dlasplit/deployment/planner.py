"""Choosing the next deployment to try. It keeps no state but the engines and the joint runs."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dlasplit.cost_model.graph import Floats
from dlasplit.deployment.baselines import baseline_deployments
from dlasplit.deployment.candidates import Candidates
from dlasplit.deployment.engines import Engine, Slot, Slots, key_of, undominated
from dlasplit.deployment.paced import PacedSolver
from dlasplit.deployment.runs import LEAST_COST, Run, lateness_of, ranked
from dlasplit.deployment.throughput import solve_throughput
from dlasplit.study.scenario import Scenario
from dlasplit.study.settings import DEFAULT_BUILDS_PER_MODEL

_RUNS_PER_BUILD = 2.5

_LEAST_IMPROVEMENT = 0.001
"""The expected improvement, in the logarithm of the cost, that is worth a joint run."""

_DELAY_SHARES = (1, 0.7, 0.5, 0.3)
"""At fixed rates, the shares of the predicted delays that are believed, one after another."""

_LEAST_PROBABILITY = 0.25
_RUNS_TO_CONFIRM = 2
_OPTIMISM, _LAST_OPTIMISM = 0.7, 2.0

_LEAST_GAIN_FOR_BUILD = 0.012
"""What an unbuilt engine must promise, since a build costs minutes and a joint run seconds."""


def most_runs(scenario: Scenario) -> float:
    """Return the budget of joint runs, which grows with that of builds."""
    builds = scenario.budget.trials or math.inf
    return _RUNS_PER_BUILD * max(builds, DEFAULT_BUILDS_PER_MODEL)


def may_propose(scenario: Scenario, runs: Sequence[Run]) -> bool:
    """Tell whether a new deployment may be run. The last runs are kept for repeating the best."""
    return len(runs) + _RUNS_TO_CONFIRM < most_runs(scenario)


def due_runs(
    scenario: Scenario, built: Mapping[str, Sequence[Engine]], runs: Sequence[Run]
) -> list[Slots]:
    """Return the baselines that have not been run."""
    tried = {key_of(run.slots) for run in runs}
    baselines = baseline_deployments(scenario, built).values()
    return list({key: slots for slots in baselines if (key := key_of(slots)) not in tried}.values())


def unconfirmed(scenario: Scenario, runs: Sequence[Run]) -> Slots | None:
    """Return the best deployment if it has been run only once. A p99 may have been lucky."""
    ranking = ranked(scenario, runs) if len(runs) < most_runs(scenario) else []
    return ranking[0][1][0].slots if ranking and len(ranking[0][1]) == 1 else None


def propose(
    scenario: Scenario, engines: Mapping[str, Sequence[Engine]], runs: Sequence[Run]
) -> Slots | None:
    """Return the new deployment with the highest expected improvement, if it is worth trying.

    `engines` are each model's built engines, and those that it could still build.
    """
    usable = usable_engines(engines)
    if not all(usable.values()):
        return None
    ranking = ranked(scenario, runs)
    incumbent = ranking[0][0] if ranking else math.inf
    tried = {key_of(run.slots) for run in runs}
    for candidates in _candidates(scenario, usable, runs, incumbent):
        priorities = _priorities(candidates, incumbent)
        for row in np.argsort(-priorities, kind="stable"):
            if priorities[row] < _LEAST_IMPROVEMENT:
                break
            if key_of(slots := candidates.slots(row)) not in tried:
                return slots
    # Where there are no baselines, something must run before the search can say what is late.
    return None if runs else _simplest(scenario, usable, runs)


def usable_engines(engines: Mapping[str, Sequence[Engine]]) -> dict[str, list[Engine]]:
    """Return the engines of each model that a deployment could want."""
    return {
        model: undominated([engine for engine in own if engine.is_usable])
        for model, own in engines.items()
    }


def _candidates(
    scenario: Scenario,
    engines: Mapping[str, Sequence[Engine]],
    runs: Sequence[Run],
    incumbent: float,
) -> Iterator[Candidates]:
    """Yield sets of candidates. A later set is for when none in the earlier ones is worth trying.

    The predictions are rough and runs are cheap, so later sets are more optimistic. The solver for
    throughput is local, so it also goes on from other starts.
    """
    if scenario.is_paced:
        solver = PacedSolver(scenario, runs)
        for delay_share in _DELAY_SHARES:
            yield solver.solve(engines, incumbent, delay_share=delay_share)
        return
    starts = [repeats[0].slots for _, repeats in ranked(scenario, runs)]
    best, *others = starts or [_simplest(scenario, engines, runs)]
    yield solve_throughput(scenario, engines, runs, best, _OPTIMISM)
    built = {name: [one for one in own if one.trial is not None] for name, own in engines.items()}
    for start in others[-2:]:
        yield solve_throughput(scenario, built, runs, start, _OPTIMISM)
    yield solve_throughput(scenario, engines, runs, best, _LAST_OPTIMISM)


def _priorities(candidates: Candidates, incumbent: float) -> Floats:
    """Return each candidate's expected improvement, less what its builds cost, or 0 if unlikely."""
    is_unbuilt = np.array([*(slot.engine.trial is None for slot in candidates.options), False])
    builds = is_unbuilt[candidates.choices].sum(axis=1)
    # Until something keeps the limits, anything that does is a large improvement.
    costs = np.maximum(candidates.costs, LEAST_COST)
    reference = incumbent if incumbent < math.inf else 3 * costs.max(initial=0)
    gains = np.log(reference / costs) - _LEAST_GAIN_FOR_BUILD * builds
    return np.asarray(
        gains * candidates.probabilities * (candidates.probabilities >= _LEAST_PROBABILITY)
    )


def _simplest(
    scenario: Scenario, engines: Mapping[str, Sequence[Engine]], runs: Sequence[Run]
) -> Slots:
    """Return the run that was least late or, if none has run, each model's fastest engine."""
    if finished := [run for run in runs if lateness_of(scenario, run) < math.inf]:
        return min(finished, key=lambda run: lateness_of(scenario, run)).slots
    fastest = (min(own, key=lambda engine: engine.latency_ms) for own in engines.values())
    return tuple(Slot(engine, 0 if engine.subgraphs else None) for engine in fastest)
