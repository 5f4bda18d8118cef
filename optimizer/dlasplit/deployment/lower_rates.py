"""Finding the highest rates that fit, where no deployment keeps those that were asked for.

Runs that are overloaded say little about the latency at lower rates. So the solver only picks a
deployment and a first guess, and joint runs then bisect for the rates that it really keeps.
"""

import math
from collections.abc import Mapping, Sequence

from dlasplit.deployment.engines import Engine, Slots
from dlasplit.deployment.paced import PacedSolver
from dlasplit.deployment.planner import usable_engines
from dlasplit.deployment.runs import Run, lateness_of
from dlasplit.study.scenario import Scenario

_MOST_RUNS = 5
_NARROWEST_GAP = 1.1  # between the rates that fit and those that do not, as a ratio
_BISECTIONS = 7


def next_lowered_run(
    scenario: Scenario,
    engines: Mapping[str, Sequence[Engine]],
    runs: Sequence[Run],
    lowered: Sequence[Run],
) -> tuple[Slots, float] | None:
    """Return the deployment to run next and the share of the rates to give it, if any is due.

    `runs` were made at the full rates, and `lowered` are those that this function asked for.
    """
    if not lowered:
        return _first_guess(scenario, usable_engines(engines), runs)
    fits = run.rate_share if (run := highest_run(scenario, lowered)) else 0
    misses = min((run.rate_share for run in lowered if run.rate_share > fits), default=1)
    if len(lowered) >= _MOST_RUNS or misses < _NARROWEST_GAP * fits or not lowered[-1].figures:
        return None
    return lowered[-1].slots, _rounded((fits + misses) / 2)


def highest_run(scenario: Scenario, lowered: Sequence[Run]) -> Run | None:
    """Return the run with the highest rates among those that kept every deadline, if any did."""
    kept = (run for run in lowered if lateness_of(scenario.at_rates(run.rate_share), run) <= 1)
    return max(kept, key=lambda run: run.rate_share, default=None)


def _first_guess(
    scenario: Scenario, engines: Mapping[str, Sequence[Engine]], runs: Sequence[Run]
) -> tuple[Slots, float] | None:
    """Return the deployment that is predicted to fit at the highest share, with that share."""
    solver, low, high, guess = PacedSolver(scenario, runs), 0.0, 1.0, None
    for _ in range(_BISECTIONS):
        share = (low + high) / 2
        found = solver.solve(engines, math.inf, share)
        if found.probabilities.max(initial=0) < 0.5:
            high = share
        else:
            low, guess = share, (found.slots(int(found.probabilities.argmax())), _rounded(share))
    return guess


def _rounded(share: float) -> float:
    return float(f"{share:.2g}")
