"""What the trials so far say about plans that have not been built."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dlasplit.guide.aim import Aim
from dlasplit.guide.costs import CostModel
from dlasplit.guide.evidence import Engine, weigh
from dlasplit.guide.faults import Faults
from dlasplit.guide.formulation import Options
from dlasplit.guide.grants import Grants
from dlasplit.guide.harms import Harms
from dlasplit.guide.layout import Floats, Indices, Layout, Part, Seating
from dlasplit.guide.prior import Prior
from dlasplit.guide.rows import read_profile
from dlasplit.guide.solver import Solver
from dlasplit.guide.subgraphs import learn_order
from dlasplit.study.history import Attempt
from dlasplit.study.ranking import noise

_BATCHES, _AT_ONCE = 5, 32  # all at once, a large graph would fill the memory
_BOARDS = _BATCHES * _AT_ONCE
_LEAST_FACTOR = 0.1
_GROUPS_SOLVED = 2000


class Forecast(NamedTuple):
    """A plan's figures on each of the boards that might be the real one."""

    seating: Seating
    ms: Mapping[Part, Floats]
    share: float
    subgraphs: int
    chance_to_build: float
    drift: Floats | float


def engine_of(layout: Layout, attempt: Attempt) -> Engine:
    measurement = attempt.measurement
    assert measurement
    seating, subgraphs = layout.seating(measurement.placement), len(measurement.subgraphs)
    readings = read_profile(layout, seating, measurement)
    return Engine(
        seating, subgraphs, layout.items(seating, subgraphs), readings, attempt.timings_ms
    )


class Outlook:
    """All that is learned, and many boards drawn from it: each a time for every item."""

    def __init__(
        self, layout: Layout, prior: Prior, attempts: Sequence[Attempt], rng: np.random.Generator
    ) -> None:
        self._layout, self._rng = layout, rng
        self._engines = {one.number: engine_of(layout, one) for one in attempts if one.measurement}
        engines = list(self._engines.values())
        self._harms = Harms(layout, attempts, rng, _BOARDS) if layout.space.harms else None
        self.grants = Grants(layout, attempts)
        self.faults = Faults(layout, attempts, self._harms.wrong if self._harms else ())
        self._order = learn_order(layout, ((one.seating, one.subgraphs) for one in engines))
        evidence = weigh(prior, engines)
        # A handful of repeated timings can agree by chance.
        self.noise = math.hypot(noise(attempts) or evidence.noise, evidence.noise) / math.sqrt(2)
        self._model = CostModel(prior, evidence)
        self._median_ms = self._model.median_ms
        self._factors = np.hstack([self._model.draw(rng, _AT_ONCE) for _ in range(_BATCHES)])
        self._shortlists: dict[tuple[Part, bool, bool], Options] = {}

    @property
    def affordable_solves(self) -> int:
        """How many one proposal may take."""
        return max(4, _GROUPS_SOLVED // len(self._layout.nodes))

    def solve(
        self, aim: Aim, daring: float, *, halving: bool, hopeful: bool = False
    ) -> Forecast | None:
        """The best plan on a board that is `daring` times a random draw away from the median.

        It leaves out half of each failure's suspects if `halving`, and if `hopeful` it may ask
        for what only a baseline has failed to get.
        """
        board = self._rng.integers(_BOARDS)

        def drawn(medians: Floats, factors: Floats, daring: float) -> Floats:
            return medians * np.maximum(1 + daring * factors[:, board], _LEAST_FACTOR)

        def solver(daring: float) -> Solver:
            harms, ms = self._harms, drawn(self._median_ms, self._factors, daring)
            squares = drawn(harms.squares, harms.factors, daring) if harms else None
            return Solver(self._layout, self._order, ms, squares)

        granted = self.grants.options(hopeful=hopeful)
        options = self.faults.avoiding(granted, self._rng if halving else None)
        on_board, seating = solver(daring), None
        # A limit on drift makes the program far harder, and often does not bind.
        for one in (replace(aim, most_drift=None), aim):
            key = one.minimize, bool(one.most_drift), hopeful
            if key not in self._shortlists:
                self._shortlists[key] = solver(0).shortlist(self.faults.avoiding(granted), one)
            seating = on_board.best(one, options, self._shortlists[key])
            if not seating or not aim.most_drift or on_board.drift(seating) <= aim.most_drift:
                break
        return self.forecast(seating) if seating else None

    def forecast(self, seating: Seating) -> Forecast:
        subgraphs = self._order.subgraphs(seating)
        items = self._layout.items(seating, subgraphs)
        # What does not add up is the less known, the more a plan differs from all that were built.
        novelty = min(
            (self._difference(items, one.items) for one in self._engines.values()), default=1
        )
        misfit = self._model.misfit * np.sqrt(2 * novelty) * self._rng.standard_normal(_BOARDS)
        ms = {part: times * np.exp(misfit) for part, times in self._times(items).items()}
        share = self._layout.share(seating)
        chance = self.faults.chance_to_build(seating) * self.grants.chance_granted(seating)
        drift = self._harms.drift(seating) if self._harms else 0
        return Forecast(seating, ms, share, subgraphs, chance, drift)

    def hindsight(self, attempt: Attempt) -> Forecast:
        """A measured engine on the same boards, so that what both have in common cancels out."""
        engine = self._engines[attempt.number]
        share = self._layout.share(engine.seating)
        drift = (attempt.figures.drift if attempt.figures else None) or 0
        return Forecast(
            engine.seating, self._times(engine.items), share, engine.subgraphs, 1, drift
        )

    def _times(self, items: Indices) -> dict[Part, Floats]:
        """Summed as the model was fitted: to first order, in the logarithm of the sum."""
        times = {}
        for part, counts in self._layout.parts.items():
            ms = counts[items] * self._median_ms[items]
            times[part] = ms.sum() * np.exp(ms @ self._factors[items] / (ms.sum() or 1))
        return times

    def _difference(self, items: Indices, others: Indices) -> float:
        apart_ms = self._median_ms[np.setxor1d(items, others)].sum()
        return float(apart_ms / (self._median_ms[items].sum() + self._median_ms[others].sum()))
