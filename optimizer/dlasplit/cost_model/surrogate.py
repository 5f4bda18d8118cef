"""All that is learned from the trials so far, and many boards drawn from it."""

import math
from collections.abc import Sequence

import numpy as np

from dlasplit.cost_model.attribution import read_profile
from dlasplit.cost_model.drift import DriftModel
from dlasplit.cost_model.failures import FailureModel
from dlasplit.cost_model.graph import Floats, Indices
from dlasplit.cost_model.observations import MeasuredEngine, collect_observations
from dlasplit.cost_model.posterior import CostModel
from dlasplit.cost_model.prior import Prior
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.cost_model.subgraphs import learn_subgraph_counters
from dlasplit.selection.ranking import noise
from dlasplit.study.trials import TrialView

_BATCHES, _AT_ONCE = 5, 32  # all at once, a large graph would fill the memory
N_POSTERIOR_SAMPLES = _BATCHES * _AT_ONCE


class Surrogate:
    """Its items are numbered as in the atlas. A board is a factor on each item's median time."""

    def __init__(
        self,
        index: SharedIndex,
        prior: Prior,
        trials: Sequence[TrialView],
        rng: np.random.Generator,
    ) -> None:
        self.index, self.trials, self.rng = index, trials, rng
        built = [one for one in trials if one.measurement]
        self.engines = {one.number: _engine_of(index, one) for one in built}
        self.harms = (
            DriftModel(index, trials, rng, N_POSTERIOR_SAMPLES) if index.space.harms else None
        )
        self.faults = FailureModel(index, trials, self.harms.wrong if self.harms else ())
        pairs = zip(built, self.engines.values(), strict=True)
        seen = [(index.layout_of(one.plan), got.assignment, got.subgraphs) for one, got in pairs]
        self.orders = learn_subgraph_counters(index.layouts, seen)
        evidence = collect_observations(prior, list(self.engines.values()))
        # A handful of repeated timings can agree by chance.
        self.noise = math.hypot(noise(trials) or evidence.noise, evidence.noise) / math.sqrt(2)
        model = CostModel(prior, evidence)
        self.median_ms, self._misfit = model.median_ms, model.misfit
        self.factors = np.hstack([model.draw(rng, _AT_ONCE) for _ in range(_BATCHES)])

    def misfits(self, items: Indices) -> Floats:
        """What does not add up is the less known, the more a plan differs from those built."""
        novelty = min(
            (self._difference(items, one.items) for one in self.engines.values()), default=1
        )
        return np.exp(
            self._misfit * math.sqrt(2 * novelty) * self.rng.standard_normal(N_POSTERIOR_SAMPLES)
        )

    def _difference(self, items: Indices, others: Indices) -> float:
        apart_ms = self.median_ms[np.setxor1d(items, others)].sum()
        return float(apart_ms / (self.median_ms[items].sum() + self.median_ms[others].sum()))


def _engine_of(index: SharedIndex, trial: TrialView) -> MeasuredEngine:
    measurement, layout = trial.measurement, index.layout_of(trial.plan)
    assert measurement
    assignment, subgraphs = layout.assignment(measurement.placement), len(measurement.subgraphs)
    shared = index.items[layout]
    readings = [
        one._replace(items=tuple(sorted(shared[list(one.items)].tolist())))
        for one in read_profile(layout, assignment, measurement)
    ]
    items = shared[layout.items(assignment, subgraphs)]
    return MeasuredEngine(assignment, subgraphs, items, readings, trial.timings_ms)
