"""Choosing the plan that is most worth a build, for the goal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.graph import Floats
from dlasplit.solver.goal import SolverGoal
from dlasplit.strategy.predictor import PosteriorPrediction, Predictor


class _Try(NamedTuple):
    exploration_scale: float
    """How far the board is drawn from the median one, in standard deviations."""

    slack: float = 0
    """How much the limits on time and drift are eased, as a multiple of their doubt."""

    hopeful: bool = False


_TRIES = (
    _Try(0),
    _Try(0, hopeful=True),
    # The best plan often lies at a limit, and the model cannot tell on which side.
    _Try(0, slack=1),
    _Try(0, slack=-0.7),
    _Try(0.5, slack=0.5),
    _Try(0, slack=2),
    # A part of the graph that no plan has tried may be far quicker than it seems.
    *map(_Try, (1, 2, 1, 2)),
)
_PLAINLY_WORTH = 0.3
_WORTH = 0.05
_LONG_SHOT = 0.004
_DRIFT_DOUBT = 0.1


class Candidate(NamedTuple):
    forecast: PosteriorPrediction
    gain: float
    """The expected gain, as a fraction."""

    chance: float
    """That the gain is more than the noise."""

    @property
    def passes_threshold(self) -> bool:
        return self.chance >= _WORTH or self.gain >= _LONG_SHOT


def propose_best(
    predictors: Sequence[Predictor],
    aim: SolverGoal,
    known: Sequence[PosteriorPrediction],
    is_new: Callable[[PosteriorPrediction], bool],
) -> Candidate | None:
    """Solve for the median board and then for random ones, until a plan is plainly worth its build.

    It must beat the `known` plans: those that are built, and those that are being built.
    """
    to_beat = np.min([scores(one, aim) for one in known], axis=0, initial=np.inf)
    found: list[Candidate] = []
    for forecasts in zip_longest(*(_solutions(predictor, aim) for predictor in predictors)):
        found += [
            _weighed(one, scores(one, aim), to_beat, predictors[0].noise)
            for one in forecasts
            if one and is_new(one)
        ]
        if any(one.chance >= _PLAINLY_WORTH for one in found):
            break
    return worthiest(found)


def worthiest(candidates: Iterable[Candidate | None]) -> Candidate | None:
    return max(
        filter(None, candidates), key=lambda one: (one.passes_threshold, one.gain), default=None
    )


def _solutions(predictor: Predictor, aim: SolverGoal) -> Iterator[PosteriorPrediction | None]:
    has_edges = aim.most_ms or aim.most_drift
    tries = [
        one
        for one in _TRIES
        if (has_edges or one.exploration_scale or not one.slack)
        and (predictor.grants.has_hopes or not one.hopeful)
    ]
    for one in tries[: predictor.affordable_solves]:
        most_ms = {part: ms * (1 + one.slack * predictor.noise) for part, ms in aim.most_ms.items()}
        most_drift = aim.most_drift and aim.most_drift * (1 + one.slack * _DRIFT_DOUBT)
        yield predictor.solve(
            replace(aim, most_ms=most_ms, most_drift=most_drift),
            one.exploration_scale,
            halving=one is not tries[0] and predictor.faults.are_open,
            hopeful=one.hopeful,
        )


def scores(forecast: PosteriorPrediction, aim: SolverGoal) -> Floats:
    """The objective on each board, or infinity where a limit is broken."""
    kept = np.full(
        len(forecast.ms["latency"]),
        forecast.share >= aim.least_share - 1e-9 and forecast.subgraphs <= aim.most_subgraphs,
    )
    for part, most_ms in aim.most_ms.items():
        kept &= forecast.ms[part] <= most_ms
    kept &= forecast.drift <= (aim.most_drift or np.inf)
    return np.where(kept, forecast.ms[aim.minimize], np.inf)


def _weighed(
    forecast: PosteriorPrediction, own: Floats, to_beat: Floats | float, noise: float
) -> Candidate:
    gains = 1 - np.divide(own, to_beat, out=np.ones(len(own)), where=own < to_beat)
    built = forecast.chance_to_build
    return Candidate(forecast, built * float(gains.mean()), built * float((gains > noise).mean()))
