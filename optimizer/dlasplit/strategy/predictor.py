"""The surrogate applied to one variant: predicting a plan, and solving for the best one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.fallbacks import FallbackModel
from dlasplit.cost_model.graph import Assignment, CostGraph, Domains, Floats, Indices
from dlasplit.cost_model.surrogate import N_POSTERIOR_SAMPLES, Surrogate
from dlasplit.figures import Objective
from dlasplit.solver.goal import SolverGoal
from dlasplit.solver.solve import Solver
from dlasplit.study.trials import TrialView

_MIN_FRACTION_OF_MEDIAN = 0.1  # keeps a sampled cost positive
_SOLVE_BUDGET = 2000  # in groups times solves


class PosteriorPrediction(NamedTuple):
    """A plan's figures. Each array has a value for each posterior sample."""

    variant: int
    assignment: Assignment
    ms: Mapping[Objective, Floats]
    dla_share: float
    subgraphs: int

    success_probability: float
    """The probability that the build succeeds and follows the assignment."""

    drift: Floats | float


class Predictor:
    """The surrogate as it applies to the plans of one model variant."""

    def __init__(self, surrogate: Surrogate, cost_graph: CostGraph) -> None:
        self.cost_graph, self._surrogate = cost_graph, surrogate
        self.fallbacks = FallbackModel(surrogate.index, cost_graph, surrogate.trials)
        self.failures, self.noise = surrogate.failures, surrogate.noise
        self._shared_terms = surrogate.index.terms[cost_graph]
        self._counter = surrogate.subgraph_counters[cost_graph]
        self._shortlists: dict[tuple[Objective, bool, bool], Domains] = {}

    @property
    def max_solves(self) -> int:
        """How many solves a search for candidates may take. A larger graph gets fewer."""
        return max(4, _SOLVE_BUDGET // self.cost_graph.n_groups)

    def solve(
        self,
        goal: SolverGoal,
        exploration_scale: float,
        *,
        bisect_failures: bool,
        with_untested: bool = False,
        free_terms: Sequence[int] = (),
    ) -> PosteriorPrediction | None:
        """Solve the MILP for one posterior sample of the costs, and predict the plan's figures.

        `exploration_scale` multiplies the sample's deviation from the median: 0 solves for the
        median costs, and 1 is Thompson sampling. `bisect_failures` avoids half of the suspects of
        each unexplained failure. `with_untested` allows choices that only a baseline has failed to
        get. The `free_terms` take no time.
        """
        cost_graph, rng = self.cost_graph, self._surrogate.rng
        sample = int(rng.integers(N_POSTERIOR_SAMPLES))
        reachable = self.fallbacks.domains(with_untested=with_untested)
        domains = self.failures.restrict(cost_graph, reachable, rng if bisect_failures else None)
        solver, assignment = self._solver(sample, exploration_scale, free_terms), None
        # A limit on drift makes the MILP far harder and often does not bind, so try without it.
        for tried_goal in (replace(goal, max_drift=None), goal):
            key = tried_goal.minimize, bool(tried_goal.max_drift), with_untested
            if key not in self._shortlists:
                self._shortlists[key] = self._solver(sample, 0, free_terms).shortlist(
                    tried_goal, self.failures.restrict(cost_graph, reachable)
                )
            assignment = solver.solve(tried_goal, domains, self._shortlists[key])
            if not assignment or not goal.max_drift or solver.drift(assignment) <= goal.max_drift:
                break
        return self.predict(assignment, free_terms) if assignment else None

    def predict(
        self, assignment: Assignment, free_terms: Sequence[int] = ()
    ) -> PosteriorPrediction:
        """Predict the figures of a plan that has not been built, with the model error included."""
        surrogate = self._surrogate
        shared = surrogate.index.to_shared(self.cost_graph, assignment)
        subgraphs = self._counter.count(assignment)
        terms = self.cost_graph.terms(assignment, subgraphs)
        terms = terms[~np.isin(terms, free_terms)]
        model_error = surrogate.sample_model_error(self._shared_terms[terms])
        builds = self.failures.success_probability(shared)
        is_followed = self.fallbacks.acceptance_probability(assignment)
        return PosteriorPrediction(
            variant=self.cost_graph.space.number,
            assignment=assignment,
            ms={time: ms * model_error for time, ms in self._times(terms).items()},
            dla_share=self.cost_graph.dla_share(assignment),
            subgraphs=subgraphs,
            success_probability=builds * is_followed,
            drift=surrogate.drift.predict(shared) if surrogate.drift else 0,
        )

    def predict_measured(self, trial: TrialView) -> PosteriorPrediction:
        """Return a measured engine's figures under the same posterior samples as any other plan's.

        When two plans are compared, the uncertainty in the terms that they share then cancels out.
        """
        engine = self._surrogate.engines[trial.number]
        return PosteriorPrediction(
            variant=self.cost_graph.space.number,
            assignment=engine.assignment,
            ms=self._times(self.cost_graph.terms(engine.assignment, engine.subgraphs)),
            dla_share=self.cost_graph.dla_share(engine.assignment),
            subgraphs=engine.subgraphs,
            success_probability=1,
            drift=(trial.figures.drift if trial.figures else None) or 0,
        )

    def _solver(self, sample: int, exploration_scale: float, free_terms: Sequence[int]) -> Solver:
        """Return a solver whose costs are the medians, moved toward one posterior sample."""

        def sampled(medians: Floats, samples: Floats) -> Floats:
            factors = 1 + exploration_scale * samples[:, sample]
            return medians * np.maximum(factors, _MIN_FRACTION_OF_MEDIAN)

        surrogate = self._surrogate
        term_ms = sampled(surrogate.median_ms, surrogate.samples)[self._shared_terms]
        term_ms[list(free_terms)] = 0
        squared_drifts = None
        if drift := surrogate.drift:
            of_all_variants = sampled(drift.squared_drifts, drift.samples)
            squared_drifts = of_all_variants[drift.terms_of(self.cost_graph)]
        return Solver(self.cost_graph, self._counter, term_ms, squared_drifts)

    def _times(self, terms: Indices) -> dict[Objective, Floats]:
        """Sum the terms under each posterior sample.

        This is done as the model was fitted: to first order in the logarithm of the sum.
        """
        times, shared = {}, self._shared_terms[terms]
        for time, mask in self.cost_graph.masks.items():
            term_ms = mask[terms] * self._surrogate.median_ms[shared]
            total_ms = term_ms.sum()
            log_deviations = term_ms @ self._surrogate.samples[shared] / (total_ms or 1)
            times[time] = total_ms * np.exp(log_deviations)
        return times
