"""All that is learned from the trials so far, and many boards drawn from it."""

import math
from collections.abc import Sequence

import numpy as np

from dlasplit.cost_model.attribution import read_profile
from dlasplit.cost_model.drift import Harms
from dlasplit.cost_model.failures import Faults
from dlasplit.cost_model.graph import Floats, Indices
from dlasplit.cost_model.observations import Engine, weigh
from dlasplit.cost_model.posterior import CostModel
from dlasplit.cost_model.prior import Prior
from dlasplit.cost_model.shared_index import Atlas
from dlasplit.cost_model.subgraphs import learn_orders
from dlasplit.selection.ranking import noise
from dlasplit.study.trials import Attempt

_BATCHES, _AT_ONCE = 5, 32  # all at once, a large graph would fill the memory
BOARDS = _BATCHES * _AT_ONCE


class Beliefs:
    """Its items are numbered as in the atlas. A board is a factor on each item's median time."""

    def __init__(
        self, atlas: Atlas, prior: Prior, attempts: Sequence[Attempt], rng: np.random.Generator
    ) -> None:
        self.atlas, self.attempts, self.rng = atlas, attempts, rng
        built = [one for one in attempts if one.measurement]
        self.engines = {one.number: _engine_of(atlas, one) for one in built}
        self.harms = Harms(atlas, attempts, rng, BOARDS) if atlas.space.harms else None
        self.faults = Faults(atlas, attempts, self.harms.wrong if self.harms else ())
        pairs = zip(built, self.engines.values(), strict=True)
        seen = [(atlas.layout_of(one.plan), got.seating, got.subgraphs) for one, got in pairs]
        self.orders = learn_orders(atlas.layouts, seen)
        evidence = weigh(prior, list(self.engines.values()))
        # A handful of repeated timings can agree by chance.
        self.noise = math.hypot(noise(attempts) or evidence.noise, evidence.noise) / math.sqrt(2)
        model = CostModel(prior, evidence)
        self.median_ms, self._misfit = model.median_ms, model.misfit
        self.factors = np.hstack([model.draw(rng, _AT_ONCE) for _ in range(_BATCHES)])

    def misfits(self, items: Indices) -> Floats:
        """What does not add up is the less known, the more a plan differs from those built."""
        novelty = min(
            (self._difference(items, one.items) for one in self.engines.values()), default=1
        )
        return np.exp(self._misfit * math.sqrt(2 * novelty) * self.rng.standard_normal(BOARDS))

    def _difference(self, items: Indices, others: Indices) -> float:
        apart_ms = self.median_ms[np.setxor1d(items, others)].sum()
        return float(apart_ms / (self.median_ms[items].sum() + self.median_ms[others].sum()))


def _engine_of(atlas: Atlas, attempt: Attempt) -> Engine:
    measurement, layout = attempt.measurement, atlas.layout_of(attempt.plan)
    assert measurement
    seating, subgraphs = layout.seating(measurement.placement), len(measurement.subgraphs)
    shared = atlas.items[layout]
    readings = [
        one._replace(items=tuple(sorted(shared[list(one.items)].tolist())))
        for one in read_profile(layout, seating, measurement)
    ]
    items = shared[layout.items(seating, subgraphs)]
    return Engine(seating, subgraphs, items, readings, attempt.timings_ms)
