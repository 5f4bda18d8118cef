"""One step of the guided search: from a study's trials to the next plan, or to a reason to stop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.prior import RooflinePrior
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.cost_model.surrogate import Surrogate
from dlasplit.figures import FIGURES
from dlasplit.goal import Goal, constraint_violations
from dlasplit.results import Ending
from dlasplit.selection.default_share import resolve_defaults
from dlasplit.selection.ranking import ranked
from dlasplit.selection.under_load import rank_under_load
from dlasplit.solver.goal import SolverGoal, solver_goal
from dlasplit.strategy.acquisition import Candidate, objective_samples, propose_best
from dlasplit.strategy.margins import with_margins
from dlasplit.strategy.option_sweep import changes_options, propose_options
from dlasplit.strategy.pareto import propose_pareto
from dlasplit.strategy.predictor import PosteriorPrediction, Predictor
from dlasplit.study.trials import Prediction, TrialView
from dlasplit_spaces.plan import GPU_REWRITES
from dlasplit_spaces.space.engine_parameters import INPUTS, PLAIN
from dlasplit_spaces.space.records import Params, SearchSpace
from dlasplit_spaces.text import first_few

_Acquisition = Callable[[], Candidate | None]


class Proposal(NamedTuple):
    """The plan to build next, and whether the search should stop instead."""

    params: Params
    """The plan's parameters. They may have been tried already, if the solver found no others."""

    prediction: Prediction | None
    """The predicted latency, for a plan that the cost model chose."""

    ending: Ending | None
    """The reason to stop, if the plan is not worth a build."""


class Proposer:
    """Chooses each plan by Bayesian optimization. It keeps no state between proposals.

    With `front`, it also spends builds on the Pareto front of latency and GPU time.
    """

    def __init__(self, space: SearchSpace, goal: Goal, *, front: bool) -> None:
        self._space, self._goal, self._front = space, goal, front
        self._index = SharedIndex(space)
        self._prior = RooflinePrior(self._index)

    def propose(
        self,
        trials: Sequence[TrialView],
        was_tried: Callable[[Params], bool],
        rng: np.random.Generator,
    ) -> Proposal:
        """Fit the surrogate to the trials, and propose the first of these that there is.

        1. The variant that is rewritten for the GPU, if it has not been built.
        2. A candidate whose acquisition values make it worth a build.
        3. An untried setting of the build options.
        4. To stop, with the best remaining plan for a caller that goes on regardless.
        """
        goal = resolve_defaults(self._goal, self._space, trials)
        if (params := _gpu_variant_baseline(self._space, goal, trials)) and not was_tried(params):
            return Proposal(params, None, None)

        # The cost model sees only the engines that have the baselines' build options.
        modelled = [trial for trial in trials if not changes_options(self._space, trial)]
        surrogate = Surrogate(self._index, self._prior, modelled, rng)
        predictors = [Predictor(surrogate, cost_graph) for cost_graph in self._index.cost_graphs]
        target, acquisitions = self._acquisitions(predictors, goal, modelled, was_tried)
        rejected = []
        for acquire in acquisitions:
            if candidate := acquire():
                if candidate.passes_threshold:
                    return _proposal(candidate.prediction, predictors, None)
                rejected.append(candidate)

        best_with_free_io = partial(_best_with_free_io, predictors, target)
        if params := propose_options(self._space, goal, trials, best_with_free_io):
            return Proposal(params, None, None)

        ranking = rank_under_load(trials, goal)
        ending = _ending(surrogate.failures.failing_groups, rejected, has_best=bool(ranking))
        if rejected:
            # Where no plan keeps the limits, building the nearest tells the user which can be kept.
            build_nearest = not ranking and all(trial.baseline for trial in modelled)
            return _proposal(rejected[0].prediction, predictors, None if build_nearest else ending)
        fallbacks = predictors[0].fallbacks
        any_plan = fallbacks.params_for(tuple(domain[0] for domain in fallbacks.domains()))
        return Proposal(ranking[0].params if ranking else any_plan, None, ending)

    def _acquisitions(
        self,
        predictors: Sequence[Predictor],
        goal: Goal,
        trials: Sequence[TrialView],
        was_tried: Callable[[Params], bool],
    ) -> tuple[SolverGoal, list[_Acquisition]]:
        """Return the solver's goal, and the generators of candidates in order of priority.

        With `--front`, the Pareto one leads on alternate trials.
        """
        built, pending = self._predict_trials(predictors, trials)
        known = [prediction for _, prediction in built] + pending
        noise = predictors[0].noise
        incumbents = [
            prediction for trial, prediction in built if _may_keep_limits(trial, goal, noise)
        ] + pending
        taken = {(plan.variant, plan.assignment) for plan in known}

        def is_new(plan: PosteriorPrediction) -> bool:
            if (plan.variant, plan.assignment) in taken:
                return False
            return not was_tried(_params_for(plan, predictors))

        is_profiled = _is_profiled(trials)
        target = solver_goal(goal, self._space, is_profiled=is_profiled)
        target = with_margins(target, goal, trials, built)
        for_goal = partial(propose_best, predictors, target, incumbents, is_new)
        drift_limit = target.max_drift or np.inf
        accurate = [plan for plan in known if np.median(plan.drift) <= drift_limit]
        if not (self._front and accurate and is_profiled):
            return target, [for_goal]
        for_front = partial(propose_pareto, predictors, target, accurate, is_new)
        if len(trials) % 2 == 0:
            return target, [for_front, for_goal]
        return target, [for_goal, for_front]

    def _predict_trials(
        self, predictors: Sequence[Predictor], trials: Sequence[TrialView]
    ) -> tuple[list[tuple[TrialView, PosteriorPrediction]], list[PosteriorPrediction]]:
        """Predict the engines that were built and keep the pins, and those still being built."""
        built, pending = [], []
        for trial in trials:
            predictor = predictors[self._space.variant_of(trial.plan).number]
            if trial.figures and not trial.broken_pins:
                built.append((trial, predictor.predict_measured(trial)))
            if not trial.record and not (trial.baseline and self._space.pins):
                assignment = predictor.fallbacks.expected_assignment(trial.params)
                pending.append(predictor.predict(assignment))
        return built, pending


def _gpu_variant_baseline(
    space: SearchSpace, goal: Goal, trials: Sequence[TrialView]
) -> Params | None:
    """Return the best GPU-only baseline for the variant rewritten for the GPU, if it is due.

    The prior cannot predict that variant's kernels, so it is built once after those baselines.
    """
    variant = next((other for other in space.rewritten if other.rewrites == GPU_REWRITES), None)
    if not variant or any(trial.plan.rewrites == GPU_REWRITES for trial in trials):
        return None
    on_gpu = [trial for trial in trials if trial.baseline and trial.baseline.device == "gpu"]
    if not on_gpu or not all(trial.record for trial in on_gpu):
        return None
    choice = (ranked(on_gpu, Goal(max_drift=goal.max_drift)) or on_gpu)[0].baseline
    assert choice
    return variant.params(dict.fromkeys(variant.graph.named, choice))


def _is_profiled(trials: Sequence[TrialView]) -> bool:
    """Tell whether the board gives profiles, which is assumed until an engine has used the DLA."""
    with_dla = [trial.figures for trial in trials if trial.figures and trial.figures.dla_share]
    return not with_dla or any(figures.gpu_ms is not None for figures in with_dla)


def _may_keep_limits(trial: TrialView, goal: Goal, noise: float) -> bool:
    """Tell whether an engine keeps the limits, or may yet do so when it is timed again."""
    assert trial.figures
    if trial.retimings:
        return bool(rank_under_load([trial], goal))
    return all(
        violation <= (3 * noise if FIGURES[name].is_time else 0)
        for name, violation in constraint_violations(goal, trial.figures).items()
    )


def _best_with_free_io(predictors: Sequence[Predictor], target: SolverGoal) -> Params | None:
    """Return the plan that would be best if the DLA's inputs and outputs needed no conversion.

    There is none if the space offers no native format for the inputs.
    """
    input_formats = predictors[0].cost_graph.space.engine_parameters.get(INPUTS, ())
    if set(input_formats) <= {PLAIN, "linear"}:
        return None
    solutions = [
        predictor.solve(
            target,
            exploration_scale=0,
            bisect_failures=False,
            free_terms=predictor.cost_graph.dla_io_terms(),
        )
        for predictor in predictors
    ]
    best = min(
        filter(None, solutions),
        key=lambda plan: np.median(objective_samples(plan, target)),
        default=None,
    )
    return _params_for(best, predictors) if best else None


def _ending(
    failing_groups: Sequence[str], rejected: Sequence[Candidate], *, has_best: bool
) -> Ending:
    """Tell the user why the search stops, and what improvement is left to expect."""
    if has_best:
        improvement = max((candidate.expected_improvement for candidate in rejected), default=0)
        amount = f"about {improvement:.1%}" if improvement >= 0.001 else "under 0.1%"
        message = (
            "No plan is likely to beat the best by more than the noise: "
            f"the gain to expect from another build is {amount}."
        )
    else:
        message = "No plan is likely to keep the limits."
    if failing_groups:
        message += f" The failures or wrong outputs were traced to {first_few(failing_groups)}."
    return Ending("converged", message)


def _params_for(plan: PosteriorPrediction, predictors: Sequence[Predictor]) -> Params:
    return predictors[plan.variant].fallbacks.params_for(plan.assignment)


def _proposal(
    plan: PosteriorPrediction, predictors: Sequence[Predictor], ending: Ending | None
) -> Proposal:
    # For a normal distribution, these quantiles are one standard deviation from the median.
    low, median, high = np.quantile(plan.ms["latency"], [0.16, 0.5, 0.84]).tolist()
    prediction = Prediction(latency_ms=median, stddev_ms=(high - low) / 2)
    return Proposal(_params_for(plan, predictors), prediction, ending)
