"""Finding the plan with the highest expected improvement on the goal.

There are too many plans to score them all. So the MILP finds a few good ones, and a local search
explores their neighbours and those of the best plans so far. If that finds no plan that is worth a
build, the MILP is asked for plans of other shapes, and the local search goes on.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from dlasplit.cost_model.graph import Assignment
from dlasplit.cost_model.plan_costs import FigureSamples
from dlasplit.solver.goal import SolverGoal
from dlasplit.solver.solve import MOST_BLOCKS_IF_ROUGH
from dlasplit.strategy.local_search import evolve
from dlasplit.strategy.predictor import PosteriorPrediction, Predictor
from dlasplit.strategy.scores import Candidate, feasible_objective, improvements
from dlasplit.strategy.state import SearchState
from dlasplit.strategy.stopping import gain_left, is_worth_building

_GENERATIONS = 20
_MORE_GENERATIONS = 30
_N_SCORED = 40  # of a local search's plans, for which the chance of a failed build is worked out
_N_FAVOURITES = 4  # of the known plans and of a local search's, from which more children descend
_THOMPSON_SCALE = 1.5


class CandidateSearch:
    """A search of all variants for the plan to build next. It is run when it is made."""

    def __init__(self, state: SearchState) -> None:
        self._state, self._goal, self._noise = state, state.goal, state.surrogate.noise

        self.best: Candidate | None = None
        """The new plan with the highest expected improvement."""

        self.optimum = state.incumbent
        """Under each sample, the least objective of any plan that keeps the limits by the noise."""

        self._starts: list[list[Assignment]] = [[] for _ in state.predictors]
        """For each variant, the plans from which its local search starts. The first is the best."""

        self._is_rough = len(state.open_variants) > 1
        """Whether the first solutions are rough, since every variant needs some of its own."""

        self._add(state.contenders[:_N_FAVOURITES])
        for predictor in state.open_predictors:
            self._add(_first_solutions(predictor, self._goal, is_rough=self._is_rough))
        self._add(state.known)
        self._explore_neighbours(_GENERATIONS)
        if not self.is_worth_building:
            for variant in self._promising_variants():
                predictor, start = state.predictors[variant], self._starts[variant][0]
                if self._is_rough:
                    self._add([predictor.solve(self._goal, 0, bisect_failures=False)])
                self._add(_other_shapes(predictor, self._goal, start))
            self._explore_neighbours(_MORE_GENERATIONS)

    @property
    def is_worth_building(self) -> bool:
        """Whether the best candidate is worth a build."""
        # While engines are being built, they may yet close the gap.
        gain = 0 if self._state.has_pending else gain_left(self._state.incumbent, self.optimum)
        return self.best is not None and is_worth_building(self.best, gain)

    def _add(self, plans: Iterable[PosteriorPrediction | None]) -> None:
        """Score plans, and keep them as starts for the local search."""
        for plan in (plan for plan in plans if plan and plan.variant in self._state.open_variants):
            self._starts[plan.variant].append(plan.assignment)
            self._lower_optimum(plan.figures)
            self._score(plan)

    def _explore_neighbours(self, generations: int) -> None:
        variants = self._promising_variants()
        generations //= len(variants)
        for variant in variants:
            predictor, starts = self._state.predictors[variant], self._starts[variant]
            assignments, figures = evolve(
                predictor, self._goal, np.array(starts), self._state.incumbent, generations
            )
            self._lower_optimum(figures)
            for row, assignment in enumerate(map(tuple, assignments[:_N_SCORED].tolist())):
                self._score(predictor.with_figures(assignment, figures.row(row)))
            starts += map(tuple, assignments[:_N_FAVOURITES].tolist())

    def _promising_variants(self) -> list[int]:
        """Return the variant of the best candidate, and that of the best known plan."""
        plans = [*([self.best.prediction] if self.best else []), *self._state.contenders[:1]]
        variants = [plan.variant for plan in plans if plan.variant in self._state.open_variants]
        return list(dict.fromkeys(variants or self._state.open_variants))

    def _lower_optimum(self, figures: FigureSamples) -> None:
        objective = feasible_objective(figures, self._goal, time_margin=self._noise)
        self.optimum = np.minimum(self.optimum, objective.min(axis=0))

    def _score(self, plan: PosteriorPrediction) -> None:
        gains = improvements(plan.figures, self._goal, self._state.incumbent, self._noise)
        candidate = Candidate.of(plan, gains)
        is_better = not self.best or candidate.priority > self.best.priority
        if is_better and self._state.is_new(plan):
            self.best = candidate


def _first_solutions(
    predictor: Predictor, goal: SolverGoal, *, is_rough: bool
) -> Iterator[PosteriorPrediction | None]:
    """Yield the best plans under the median costs, and the best with all on either device."""
    solve = partial(predictor.solve, goal, 0, is_rough=is_rough)
    yield solve(bisect_failures=False)
    for device in (0, -1):  # the GPU's choices come first
        yield predictor.predict(tuple(choices[device] for choices in predictor.shortlist(goal)))
    bisect = predictor.failures.has_unexplained_failures
    if predictor.fallbacks.has_untested_requests:
        yield solve(bisect_failures=bisect, with_untested=True)
    if bisect:
        yield solve(bisect_failures=True)


def _other_shapes(
    predictor: Predictor, goal: SolverGoal, start: Assignment
) -> Iterator[PosteriorPrediction | None]:
    """Yield plans unlike `start`.

    They are the best for one posterior sample, the best with fewer subgraphs, and the best that
    keeps the middle of its largest subgraph on the GPU. For a large model they are rough solutions.
    """
    solve = partial(
        predictor.solve,
        bisect_failures=predictor.failures.has_unexplained_failures,
        is_rough=len(start) > MOST_BLOCKS_IF_ROUGH,
    )
    yield solve(goal, _THOMPSON_SCALE)
    # Avoiding half of a failure's suspects may leave too little on the DLA. A quarter may not.
    suspects = predictor.failures.unexplained_suspects(predictor.cost_graph)
    for quarter in filter(len, np.array_split(suspects, 4)):
        yield solve(goal, 0, bisect_failures=False, on_gpu=set(quarter.tolist()))
    (stretches,) = predictor.costs.counter.stretches(np.array([start]))
    shares = np.bincount(stretches, predictor.cost_graph.shares)[1::2]
    if len(shares) > 1:
        fewer = replace(goal, max_subgraphs=min(goal.max_subgraphs, len(shares) - 1))
        yield solve(fewer, 0)
    if len(shares):
        largest = np.flatnonzero(stretches == 2 * shares.argmax() + 1)
        third = len(largest) // 3
        middle = set(largest[third : len(largest) - third].tolist())
        yield solve(goal, 0, on_gpu=middle)
