"""What the beliefs say about the plans of one form that have not been built."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.fallbacks import Grants
from dlasplit.cost_model.graph import Floats, Indices, Layout, Part, Seating
from dlasplit.cost_model.surrogate import BOARDS, Beliefs
from dlasplit.solver.formulation import Options
from dlasplit.solver.goal import Aim
from dlasplit.solver.solve import Solver
from dlasplit.study.trials import Attempt

_LEAST_FACTOR = 0.1
_GROUPS_SOLVED = 2000


class Forecast(NamedTuple):
    """A plan's figures on each of the boards that might be the real one."""

    form: int
    seating: Seating
    ms: Mapping[Part, Floats]
    share: float
    subgraphs: int
    chance_to_build: float
    drift: Floats | float


class Outlook:
    def __init__(self, beliefs: Beliefs, layout: Layout) -> None:
        self.layout, self._beliefs = layout, beliefs
        self.grants = Grants(beliefs.atlas, layout, beliefs.attempts)
        self.faults, self.noise = beliefs.faults, beliefs.noise
        self._shared, self._order = beliefs.atlas.items[layout], beliefs.orders[layout]
        self._shortlists: dict[tuple[Part, bool, bool], Options] = {}

    @property
    def affordable_solves(self) -> int:
        """How many one proposal may take."""
        return max(4, _GROUPS_SOLVED // len(self.layout.nodes))

    def solve(
        self,
        aim: Aim,
        daring: float,
        *,
        halving: bool,
        hopeful: bool = False,
        free: Sequence[int] = (),
    ) -> Forecast | None:
        """The best plan on a board that is `daring` times a random draw away from the median.

        It leaves out half of each failure's suspects if `halving`, and if `hopeful` it may ask
        for what only a baseline has failed to get. The items that are `free` take no time.
        """
        beliefs, layout = self._beliefs, self.layout
        board = beliefs.rng.integers(BOARDS)

        def drawn(medians: Floats, factors: Floats, daring: float) -> Floats:
            return medians * np.maximum(1 + daring * factors[:, board], _LEAST_FACTOR)

        def solver(daring: float) -> Solver:
            ms, squares = drawn(beliefs.median_ms, beliefs.factors, daring)[self._shared], None
            ms[list(free)] = 0
            if harms := beliefs.harms:
                squares = drawn(harms.squares, harms.factors, daring)[harms.items_of(layout)]
            return Solver(layout, self._order, ms, squares)

        granted = self.grants.options(hopeful=hopeful)
        options = self.faults.avoiding(layout, granted, beliefs.rng if halving else None)
        on_board, seating = solver(daring), None
        # A limit on drift makes the program far harder, and often does not bind.
        for one in (replace(aim, most_drift=None), aim):
            key = one.minimize, bool(one.most_drift), hopeful
            if key not in self._shortlists:
                sound = self.faults.avoiding(layout, granted)
                self._shortlists[key] = solver(0).shortlist(sound, one)
            seating = on_board.best(one, options, self._shortlists[key])
            if not seating or not aim.most_drift or on_board.drift(seating) <= aim.most_drift:
                break
        return self.forecast(seating, free) if seating else None

    def forecast(self, seating: Seating, free: Sequence[int] = ()) -> Forecast:
        beliefs, seats = self._beliefs, self._beliefs.atlas.shared(self.layout, seating)
        subgraphs = self._order.subgraphs(seating)
        items = self.layout.items(seating, subgraphs)
        items = items[~np.isin(items, free)]
        misfits = beliefs.misfits(self._shared[items])
        return Forecast(
            form=self.layout.space.number,
            seating=seating,
            ms={part: times * misfits for part, times in self._times(items).items()},
            share=self.layout.share(seating),
            subgraphs=subgraphs,
            chance_to_build=self.faults.chance_to_build(seats)
            * self.grants.chance_granted(seating),
            drift=beliefs.harms.drift(seats) if beliefs.harms else 0,
        )

    def hindsight(self, attempt: Attempt) -> Forecast:
        """A measured engine on the same boards, so that what both have in common cancels out."""
        engine = self._beliefs.engines[attempt.number]
        return Forecast(
            form=self.layout.space.number,
            seating=engine.seating,
            ms=self._times(self.layout.items(engine.seating, engine.subgraphs)),
            share=self.layout.share(engine.seating),
            subgraphs=engine.subgraphs,
            chance_to_build=1,
            drift=(attempt.figures.drift if attempt.figures else None) or 0,
        )

    def _times(self, items: Indices) -> dict[Part, Floats]:
        """Summed as the model was fitted: to first order, in the logarithm of the sum."""
        times, shared = {}, self._shared[items]
        for part, counts in self.layout.parts.items():
            ms = counts[items] * self._beliefs.median_ms[shared]
            times[part] = ms.sum() * np.exp(ms @ self._beliefs.factors[shared] / (ms.sum() or 1))
        return times
