"""One step of the guided search: from a study's trials to the next plan, or to a reason to stop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.prior import RooflinePrior
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.cost_model.surrogate import Surrogate
from dlasplit.goal import Goal
from dlasplit.results import Ending
from dlasplit.selection.default_share import resolve_defaults
from dlasplit.selection.prediction_errors import lacks_evidence
from dlasplit.selection.ranking import ranked
from dlasplit.selection.under_load import rank_under_load
from dlasplit.strategy.acquisition import CandidateSearch
from dlasplit.strategy.option_sweep import changes_options, propose_options
from dlasplit.strategy.pareto import propose_pareto
from dlasplit.strategy.predictor import PosteriorPrediction
from dlasplit.strategy.scores import feasible_objective, objective_samples
from dlasplit.strategy.state import SearchState
from dlasplit.strategy.stopping import converged, gain_left
from dlasplit.study.trials import Prediction, TrialView
from dlasplit_spaces.plan import CUT_ENDS, GPU_REWRITES
from dlasplit_spaces.space.engine_parameters import INPUTS, PLAIN
from dlasplit_spaces.space.records import Params, SearchSpace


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

    With `front`, it also spends builds on the Pareto front of latency and GPU time. `chip` is the
    probe's, and only informs the prior. `earlier` are the trials of another study of this network.
    """

    def __init__(
        self,
        space: SearchSpace,
        goal: Goal,
        *,
        front: bool,
        chip: str | None,
        earlier: Sequence[TrialView] = (),
    ) -> None:
        self._space, self._goal, self._front = space, goal, front
        self._earlier = [trial for trial in earlier if not changes_options(space, trial)]
        self._index = SharedIndex(space)
        self._prior = RooflinePrior(self._index, chip)

    def propose(
        self,
        trials: Sequence[TrialView],
        was_tried: Callable[[Params], bool],
        rng: np.random.Generator,
    ) -> Proposal:
        """Fit the surrogate to the trials, and propose the first of these that there is.

        1. The variant that is rewritten for the GPU, if it has not been built.
        2. A candidate that is worth a build, for the goal or for the Pareto front.
        3. The best candidate, whatever it is worth, while the predictions are untested or missing.
        4. The best plan of each cut variant that has none yet, since its ends may be quicker.
        5. An untried setting of the build options.
        6. To stop, with the best remaining plan for a caller that goes on regardless.
        """
        goal = resolve_defaults(self._goal, self._space, trials)
        if (params := _gpu_variant_baseline(self._space, goal, trials)) and not was_tried(params):
            return Proposal(params, None, None)

        # The cost model sees only the engines that have the baselines' build options.
        modelled = [trial for trial in trials if not changes_options(self._space, trial)]
        surrogate = Surrogate(self._index, self._prior, modelled, rng, self._earlier)
        state = SearchState(surrogate, goal, was_tried)
        leads_with_front = self._front and len(modelled) % 2 == 0
        if leads_with_front and (plan := propose_pareto(state)):
            return _proposal(state, plan)
        search = CandidateSearch(state)
        if search.best and search.is_worth_building:
            return _proposal(state, search.best.prediction)
        if self._front and not leads_with_front and (plan := propose_pareto(state)):
            return _proposal(state, plan)
        if search.best and not state.has_pending and lacks_evidence(modelled):
            return _proposal(state, search.best.prediction)
        if plan := _of_unbuilt_cut_variant(state, trials):
            return _proposal(state, plan)
        if params := propose_options(self._space, goal, trials, partial(_best_with_free_io, state)):
            return Proposal(params, None, None)

        ranking = rank_under_load(trials, goal)
        ending = _ending(state, search, has_best=bool(ranking))
        if search.best:
            return _proposal(state, search.best.prediction, ending)
        fallbacks = state.open_predictors[0].fallbacks
        any_plan = fallbacks.params_for(tuple(domain[0] for domain in fallbacks.domains()))
        return Proposal(ranking[0].params if ranking else any_plan, None, ending)


def _of_unbuilt_cut_variant(
    state: SearchState, trials: Sequence[TrialView]
) -> PosteriorPrediction | None:
    tried = {trial.plan.variant for trial in trials}
    for predictor in state.open_predictors:
        space = predictor.cost_graph.space
        if CUT_ENDS in space.rewrites and space.name not in tried:
            plan = predictor.solve(state.goal, 0, bisect_failures=False)
            if plan and state.is_new(plan):
                return plan
    return None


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


def _best_with_free_io(state: SearchState) -> Params | None:
    """Return the plan that would be best if the DLA's inputs and outputs needed no conversion.

    There is none if the space offers no native format for the inputs.
    """
    input_formats = state.surrogate.index.space.engine_parameters.get(INPUTS, ())
    if set(input_formats) <= {PLAIN, "linear"}:
        return None
    solutions = [
        predictor.solve(
            state.goal,
            exploration_scale=0,
            bisect_failures=False,
            free_terms=predictor.cost_graph.dla_io_terms(),
        )
        for predictor in state.open_predictors
    ]
    best = min(
        filter(None, solutions),
        key=lambda plan: np.median(feasible_objective(plan.figures, state.goal)),
        default=None,
    )
    return state.params_for(best) if best else None


def _ending(state: SearchState, search: CandidateSearch, *, has_best: bool) -> Ending:
    """Return the reason to stop, with the gain that may be left if there is a best plan."""
    gain = 0.0 if has_best else None  # the best plan may have options that the model does not see
    if state.leader:
        gain = gain_left(objective_samples(state.leader.figures, state.goal)[0], search.optimum)
    surrogate = state.surrogate
    scatter = max(surrogate.noise, surrogate.build_sd)
    return converged(gain, scatter, surrogate.failures.failing_groups)


def _proposal(
    state: SearchState, plan: PosteriorPrediction, ending: Ending | None = None
) -> Proposal:
    return Proposal(state.params_for(plan), state.predictors[plan.variant].stated(plan), ending)
