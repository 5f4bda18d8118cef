"""The acquisition function: expected improvement on the goal, estimated by Monte Carlo.

There are too many plans to evaluate it on all. So the MILP generates a few candidates, first for
the median costs and then by Thompson sampling, and the best of those is taken.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.graph import Floats
from dlasplit.solver.goal import SolverGoal
from dlasplit.strategy.predictor import PosteriorPrediction, Predictor


class _SolveSettings(NamedTuple):
    """The settings of one solve for a candidate. `Predictor.solve` explains the first and last."""

    exploration_scale: float

    slack: float = 0
    """How far the limits on time and drift are eased, in standard deviations of their figures."""

    with_untested: bool = False


_SCHEDULE = (
    _SolveSettings(0),
    _SolveSettings(0, with_untested=True),
    # The best plan often lies at a limit, and the model cannot tell on which side.
    _SolveSettings(0, slack=1),
    _SolveSettings(0, slack=-0.7),
    _SolveSettings(0.5, slack=0.5),
    _SolveSettings(0, slack=2),
    # A part of the graph that no plan has tried may be far quicker than it seems.
    _SolveSettings(1),
    _SolveSettings(2),
    _SolveSettings(1),
    _SolveSettings(2),
)
_DRIFT_RELATIVE_SD = 0.1

_EARLY_EXIT_PROBABILITY = 0.3
"""No more solves are made once a candidate has this probability of improvement."""

# The stop rule: a plan is worth a build if it reaches either of these.
_MIN_PROBABILITY_OF_IMPROVEMENT = 0.05
_MIN_EXPECTED_IMPROVEMENT = 0.004


class Candidate(NamedTuple):
    """A plan that could be built next, with its acquisition values."""

    prediction: PosteriorPrediction

    expected_improvement: float
    """The mean relative improvement on the known plans, where a failed build counts as none."""

    probability_of_improvement: float
    """The probability of an improvement that is more than the timing noise."""

    @property
    def passes_threshold(self) -> bool:
        """Whether the plan is worth a build. The search stops when no candidate is."""
        return (
            self.probability_of_improvement >= _MIN_PROBABILITY_OF_IMPROVEMENT
            or self.expected_improvement >= _MIN_EXPECTED_IMPROVEMENT
        )


def propose_best(
    predictors: Sequence[Predictor],
    goal: SolverGoal,
    known: Sequence[PosteriorPrediction],
    is_new: Callable[[PosteriorPrediction], bool],
) -> Candidate | None:
    """Return the new plan of any variant that is expected to improve most on the `known` plans.

    The known plans are those that are built, and those that are being built.
    """
    incumbent = np.min([objective_samples(plan, goal) for plan in known], axis=0, initial=np.inf)
    noise = predictors[0].noise
    candidates: list[Candidate] = []
    for predictions in zip_longest(*(_solutions(predictor, goal) for predictor in predictors)):
        for prediction in predictions:
            if prediction and is_new(prediction):
                improvements = _improvements(objective_samples(prediction, goal), incumbent)
                candidates.append(score_candidate(prediction, improvements, noise))
        if any(
            candidate.probability_of_improvement >= _EARLY_EXIT_PROBABILITY
            for candidate in candidates
        ):
            break
    return best_candidate(candidates)


def score_candidate(
    prediction: PosteriorPrediction, improvements: Floats, noise: float
) -> Candidate:
    """Average a plan's improvements over the posterior samples, allowing for a failed build."""
    success = prediction.success_probability
    return Candidate(
        prediction,
        expected_improvement=success * float(improvements.mean()),
        probability_of_improvement=success * float((improvements > noise).mean()),
    )


def best_candidate(candidates: Iterable[Candidate]) -> Candidate | None:
    """Return the candidate with the highest expected improvement, preferring one worth a build."""
    return max(
        candidates,
        key=lambda candidate: (candidate.passes_threshold, candidate.expected_improvement),
        default=None,
    )


def objective_samples(prediction: PosteriorPrediction, goal: SolverGoal) -> Floats:
    """Return the objective under each posterior sample, or infinity where a limit is broken."""
    is_feasible = np.full(
        len(prediction.ms["latency"]),
        prediction.dla_share >= goal.min_share - 1e-9
        and prediction.subgraphs <= goal.max_subgraphs,
    )
    for time, limit_ms in goal.max_ms.items():
        is_feasible &= prediction.ms[time] <= limit_ms
    is_feasible &= prediction.drift <= (goal.max_drift or np.inf)
    return np.where(is_feasible, prediction.ms[goal.minimize], np.inf)


def _solutions(predictor: Predictor, goal: SolverGoal) -> Iterator[PosteriorPrediction | None]:
    """Yield a variant's solution for each step of the schedule that can differ from the first."""
    has_uncertain_limits = goal.max_ms or goal.max_drift
    schedule = [
        settings
        for settings in _SCHEDULE
        if (has_uncertain_limits or settings.exploration_scale or not settings.slack)
        and (predictor.fallbacks.has_untested_requests or not settings.with_untested)
    ]
    for step, settings in enumerate(schedule[: predictor.max_solves]):
        yield predictor.solve(
            _with_slack(goal, settings.slack, predictor.noise),
            settings.exploration_scale,
            bisect_failures=step > 0 and predictor.failures.has_unexplained_failures,
            with_untested=settings.with_untested,
        )


def _with_slack(goal: SolverGoal, slack: float, noise: float) -> SolverGoal:
    limits_ms = {time: ms * (1 + slack * noise) for time, ms in goal.max_ms.items()}
    drift_limit = goal.max_drift and goal.max_drift * (1 + slack * _DRIFT_RELATIVE_SD)
    return replace(goal, max_ms=limits_ms, max_drift=drift_limit)


def _improvements(objective: Floats, incumbent: Floats | float) -> Floats:
    """Return the relative improvement under each sample. It is 1 for the only feasible plan."""
    ratios = np.divide(
        objective, incumbent, out=np.ones(len(objective)), where=objective < incumbent
    )
    return 1 - ratios
