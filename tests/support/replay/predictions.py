"""Showing recorded engines to the cost model one by one, and scoring its predictions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.prior import RooflinePrior
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.cost_model.surrogate import Surrogate
from dlasplit.figures import figures_of
from dlasplit.strategy.predictor import Predictor
from dlasplit.study.trials import BuildRecord, Prediction, TrialView
from dlasplit_spaces.plan import Plan
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_workers.board import Measurement


class Table(NamedTuple):
    """Engines of one model that were really built and timed."""

    space: SearchSpace
    baselines: list[TrialView]
    others: list[TrialView]

    @classmethod
    def of(cls, space: SearchSpace, engines: Sequence[tuple[Plan, Measurement]]) -> "Table":
        trials = [
            TrialView(
                number=number,
                params=space.params(plan.layers),
                plan=plan,
                baseline=next(iter(plan.layers.values())) if plan.automatic else None,
                record=BuildRecord(outcome=measurement),
                figures=figures_of(space.graph, plan, measurement),
            )
            for number, (plan, measurement) in enumerate(engines)
        ]
        baselines = [trial for trial in trials if trial.baseline]
        return cls(space, baselines, [trial for trial in trials if not trial.baseline])


class Score(NamedTuple):
    """How a prediction compares with the timing. Both fields are relative."""

    error: float

    half_width: float
    """That of the stated 95% interval."""

    is_covered: bool

    @classmethod
    def of(cls, prediction: Prediction, measured_ms: float) -> "Score":
        error_ms = abs(prediction.latency_ms - measured_ms)
        half_width_ms = prediction.half_width_ms
        return cls(error_ms / measured_ms, half_width_ms / measured_ms, error_ms <= half_width_ms)


def replay(
    table: Table, order: Sequence[TrialView], most_seen: int, most_predicted: float = math.inf
) -> Iterator[tuple[int, list[Score]]]:
    """Yield each number of engines seen, with the scores of the predictions for the next ones.

    The model sees the baselines and then the others in `order`, and knows only the requests of
    those that it predicts. As in a search, each engine comes with its earlier prediction.
    """
    index = SharedIndex(table.space)
    prior, seen, unseen = RooflinePrior(index), list(table.baselines), list(order)
    while len(seen) < 2:
        seen.append(unseen.pop(0))
    while len(seen) <= most_seen:
        surrogate = Surrogate(index, prior, seen, np.random.default_rng(len(seen)))
        predictor = Predictor(surrogate, index.cost_graphs[0])
        upcoming = unseen[: int(min(most_predicted, len(unseen)))]
        assignments = (predictor.fallbacks.expected_assignment(trial.params) for trial in upcoming)
        predictions = [predictor.stated(predictor.predict(plan)) for plan in assignments]
        pairs = zip(predictions, upcoming, strict=True)
        yield len(seen), [Score.of(predicted, trial.timings_ms[0]) for predicted, trial in pairs]
        seen = [*seen, replace(unseen.pop(0), prediction=predictions[0])]
