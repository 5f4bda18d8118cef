"""A study as the surrogate sees it at one proposal: its goal, and the plans that it already has."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dlasplit.cost_model.graph import Floats
from dlasplit.cost_model.surrogate import N_POSTERIOR_SAMPLES, Surrogate
from dlasplit.figures import FIGURES
from dlasplit.goal import Goal, constraint_violations
from dlasplit.selection.open_variants import open_variants
from dlasplit.selection.under_load import rank_under_load
from dlasplit.solver.goal import solver_goal
from dlasplit.strategy.margins import drift_margin, with_margins
from dlasplit.strategy.predictor import PosteriorPrediction, Predictor
from dlasplit.strategy.scores import feasible_objective, objective_samples
from dlasplit.study.trials import TrialView
from dlasplit_spaces.space.records import Params


class SearchState:
    """The predictors of all variants, and what they say of the engines that the study has."""

    def __init__(
        self, surrogate: Surrogate, goal: Goal, was_tried: Callable[[Params], bool]
    ) -> None:
        self.surrogate, self._was_tried = surrogate, was_tried
        space, trials = surrogate.index.space, surrogate.trials
        self.predictors = [Predictor(surrogate, graph) for graph in surrogate.index.cost_graphs]

        self.open_variants = [variant.number for variant in open_variants(space, goal, trials)]
        """The numbers of the variants from which plans may be proposed."""

        with_dla = [trial.figures for trial in trials if trial.figures and trial.figures.dla_share]
        self.is_profiled = not with_dla or any(figures.gpu_ms is not None for figures in with_dla)
        """Whether the board gives profiles, which is assumed until an engine has used the DLA."""

        target = solver_goal(goal, space, is_profiled=self.is_profiled)
        target, margin = with_margins(target, goal, trials), drift_margin(goal, trials)
        self.goal = replace(target, max_drift=target.max_drift and target.max_drift / margin)

        built: dict[int, PosteriorPrediction] = {}
        pending: list[PosteriorPrediction] = []
        contenders: list[tuple[PosteriorPrediction, Floats]] = []
        for trial in trials:
            predictor = self.predictors[space.variant_of(trial.plan).number]
            if trial.figures and not trial.broken_pins:
                plan = predictor.predict_measured(trial)
                # A measured drift needs no margin.
                figures = plan.figures._replace(drift=plan.figures.drift / margin)
                plan = built[trial.number] = plan._replace(figures=figures)
                if _may_keep_limits(trial, goal, surrogate.noise):
                    # An engine that was timed again keeps the limits, whatever the model believes.
                    score = objective_samples if trial.retimings else feasible_objective
                    contenders.append((plan, score(plan.figures, self.goal)[0]))
            if not trial.record and not (trial.baseline and (space.pins or goal.is_dla_only)):
                plan = predictor.predict(predictor.fallbacks.expected_assignment(trial.params))
                pending.append(plan)
                contenders.append((plan, feasible_objective(plan.figures, self.goal)[0]))

        self.known = [*built.values(), *pending]
        """The engines that were built and keep the pins, and those that are being built."""

        self.has_pending = bool(pending)

        self.contenders = [plan for plan, _ in sorted(contenders, key=lambda c: np.median(c[1]))]
        """The known engines that may keep the limits, best first."""

        no_plan = np.full(N_POSTERIOR_SAMPLES, np.inf)
        self.incumbent: Floats = np.min([no_plan, *(samples for _, samples in contenders)], axis=0)
        """Under each sample, the least objective of a known engine that keeps the limits."""

        self.leader = next((built[trial.number] for trial in rank_under_load(trials, goal)), None)
        """The engine that the ranking would now pick."""

    @property
    def open_predictors(self) -> list[Predictor]:
        return [self.predictors[number] for number in self.open_variants]

    def is_new(self, plan: PosteriorPrediction) -> bool:
        """Tell whether a plan has not been asked for, and is no engine that the study has."""
        is_known = any(
            (plan.variant, plan.assignment) == (other.variant, other.assignment)
            for other in self.known
        )
        is_open = plan.variant in self.open_variants
        return is_open and not is_known and not self._was_tried(self.params_for(plan))

    def params_for(self, plan: PosteriorPrediction) -> Params:
        return self.predictors[plan.variant].fallbacks.params_for(plan.assignment)


def _may_keep_limits(trial: TrialView, goal: Goal, noise: float) -> bool:
    """Tell whether an engine keeps the limits, or may yet do so when it is timed again."""
    assert trial.figures
    if trial.retimings:
        return bool(rank_under_load([trial], goal))
    return all(
        violation <= (3 * noise if FIGURES[name].is_time else 0)
        for name, violation in constraint_violations(goal, trial.figures).items()
    )
