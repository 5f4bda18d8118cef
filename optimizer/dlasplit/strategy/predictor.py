"""What the beliefs say about the plans of one form that have not been built."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.fallbacks import FallbackModel
from dlasplit.cost_model.graph import Assignment, CostGraph, Floats, Indices, Part
from dlasplit.cost_model.surrogate import N_POSTERIOR_SAMPLES, Surrogate
from dlasplit.solver.formulation import Domains
from dlasplit.solver.goal import SolverGoal
from dlasplit.solver.solve import Solver
from dlasplit.study.trials import TrialView

_LEAST_FACTOR = 0.1
_GROUPS_SOLVED = 2000


class PosteriorPrediction(NamedTuple):
    """A plan's figures on each of the boards that might be the real one."""

    variant: int
    assignment: Assignment
    ms: Mapping[Part, Floats]
    share: float
    subgraphs: int
    chance_to_build: float
    drift: Floats | float


class Predictor:
    def __init__(self, surrogate: Surrogate, layout: CostGraph) -> None:
        self.layout, self._surrogate = layout, surrogate
        self.grants = FallbackModel(surrogate.index, layout, surrogate.trials)
        self.faults, self.noise = surrogate.faults, surrogate.noise
        self._shared, self._order = surrogate.index.items[layout], surrogate.orders[layout]
        self._shortlists: dict[tuple[Part, bool, bool], Domains] = {}

    @property
    def affordable_solves(self) -> int:
        """How many one proposal may take."""
        return max(4, _GROUPS_SOLVED // len(self.layout.nodes))

    def solve(
        self,
        aim: SolverGoal,
        exploration_scale: float,
        *,
        halving: bool,
        hopeful: bool = False,
        free: Sequence[int] = (),
    ) -> PosteriorPrediction | None:
        """Solve the MILP for one posterior sample of the costs.

        It leaves out half of each failure's suspects if `halving`, and if `hopeful` it may ask
        for what only a baseline has failed to get. The items that are `free` take no time.
        """
        surrogate, layout = self._surrogate, self.layout
        board = surrogate.rng.integers(N_POSTERIOR_SAMPLES)

        def drawn(medians: Floats, factors: Floats, exploration_scale: float) -> Floats:
            return medians * np.maximum(1 + exploration_scale * factors[:, board], _LEAST_FACTOR)

        def solver(exploration_scale: float) -> Solver:
            ms, squares = (
                drawn(surrogate.median_ms, surrogate.factors, exploration_scale)[self._shared],
                None,
            )
            ms[list(free)] = 0
            if harms := surrogate.harms:
                squares = drawn(harms.squares, harms.factors, exploration_scale)[
                    harms.items_of(layout)
                ]
            return Solver(layout, self._order, ms, squares)

        granted = self.grants.options(hopeful=hopeful)
        options = self.faults.avoiding(layout, granted, surrogate.rng if halving else None)
        on_board, assignment = solver(exploration_scale), None
        # A limit on drift makes the program far harder, and often does not bind.
        for one in (replace(aim, most_drift=None), aim):
            key = one.minimize, bool(one.most_drift), hopeful
            if key not in self._shortlists:
                sound = self.faults.avoiding(layout, granted)
                self._shortlists[key] = solver(0).shortlist(sound, one)
            assignment = on_board.best(one, options, self._shortlists[key])
            if not assignment or not aim.most_drift or on_board.drift(assignment) <= aim.most_drift:
                break
        return self.forecast(assignment, free) if assignment else None

    def forecast(self, assignment: Assignment, free: Sequence[int] = ()) -> PosteriorPrediction:
        surrogate, seats = self._surrogate, self._surrogate.index.shared(self.layout, assignment)
        subgraphs = self._order.subgraphs(assignment)
        items = self.layout.items(assignment, subgraphs)
        items = items[~np.isin(items, free)]
        misfits = surrogate.misfits(self._shared[items])
        return PosteriorPrediction(
            variant=self.layout.space.number,
            assignment=assignment,
            ms={part: times * misfits for part, times in self._times(items).items()},
            share=self.layout.share(assignment),
            subgraphs=subgraphs,
            chance_to_build=self.faults.chance_to_build(seats)
            * self.grants.chance_granted(assignment),
            drift=surrogate.harms.drift(seats) if surrogate.harms else 0,
        )

    def predict_measured(self, trial: TrialView) -> PosteriorPrediction:
        """A measured engine on the same boards, so that what both have in common cancels out."""
        engine = self._surrogate.engines[trial.number]
        return PosteriorPrediction(
            variant=self.layout.space.number,
            assignment=engine.assignment,
            ms=self._times(self.layout.items(engine.assignment, engine.subgraphs)),
            share=self.layout.share(engine.assignment),
            subgraphs=engine.subgraphs,
            chance_to_build=1,
            drift=(trial.figures.drift if trial.figures else None) or 0,
        )

    def _times(self, items: Indices) -> dict[Part, Floats]:
        """Summed as the model was fitted: to first order, in the logarithm of the sum."""
        times, shared = {}, self._shared[items]
        for part, counts in self.layout.parts.items():
            ms = counts[items] * self._surrogate.median_ms[shared]
            times[part] = ms.sum() * np.exp(ms @ self._surrogate.factors[shared] / (ms.sum() or 1))
        return times
