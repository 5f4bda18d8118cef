"""The plans that a model's cost model offers along the trade-off between latency and GPU time.

They come from the epsilon-constraint method: the least GPU time under a limit on latency.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from dlasplit.cost_model.prior import RooflinePrior
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.cost_model.surrogate import Surrogate
from dlasplit.deployment.engines import Engine, undominated
from dlasplit.goal import Goal
from dlasplit.solver.goal import SolverGoal
from dlasplit.strategy.option_sweep import changes_options
from dlasplit.strategy.scores import excess
from dlasplit.strategy.state import SearchState
from dlasplit.study.trials import TrialView
from dlasplit_spaces.space.records import SearchSpace

_MOST_SOLVES = 14
_NARROWEST_GAP = 0.03  # in latency, relative
_LEAST_SUCCESS_PROBABILITY = 0.3


class FrontFinder:
    """Finds one model's unbuilt engines. It fits the cost model again only when trials change."""

    def __init__(
        self, model: str, space: SearchSpace, goal: Goal, chip: str | None, seed: int
    ) -> None:
        self._model, self._goal, self._seed = model, replace(goal, min_dla_share=0), seed
        self._index = SharedIndex(space)
        self._prior = RooflinePrior(self._index, chip)
        self._cached: tuple[object, list[Engine]] | None = None

    def front(self, trials: Sequence[TrialView], most_ms: float) -> list[Engine]:
        """Return the new plans on the predicted front, up to a latency of `most_ms`."""
        key = [(trial.number, trial.validation) for trial in trials], most_ms
        if not self._cached or self._cached[0] != key:
            space, rng = self._index.space, np.random.default_rng([self._seed, len(trials)])
            modelled = [trial for trial in trials if not changes_options(space, trial)]
            asked = [trial.params for trial in trials if not trial.baseline]
            surrogate = Surrogate(self._index, self._prior, modelled, rng)
            state = SearchState(surrogate, self._goal, asked.__contains__)
            self._cached = key, undominated(list(self._solutions(state, most_ms)))
        return self._cached[1]

    def _solutions(self, state: SearchState, most_ms: float) -> Iterator[Engine]:
        """Solve for both ends of the front, and then in the middle of its widest gaps."""
        if not state.is_profiled:
            return
        least_gpu = replace(state.goal, max_ms={"latency": most_ms} if most_ms < np.inf else {})
        goals = [
            least_gpu,
            replace(least_gpu, max_subgraphs=1),
            replace(least_gpu, minimize="latency"),
        ]
        points: list[tuple[float, float]] = []
        limits_ms: list[float] = []
        variants = state.open_variants
        n_solves = 0
        while n_solves < _MOST_SOLVES + len(state.open_variants):
            if not goals:
                if not (limit_ms := _widest_gap(points, limits_ms)):
                    return
                limits_ms.append(limit_ms)
                goals.append(replace(least_gpu, max_ms={"latency": limit_ms}))
            goal = goals.pop(0)
            found = {number: self._solve(state, number, goal) for number in variants}
            n_solves += len(variants)
            engines = [engine for engine in found.values() if engine]
            points += [(engine.latency_ms, engine.gpu_ms) for engine in engines]
            yield from (engine for engine in engines if engine.params)
            if goal is least_gpu and engines:
                # The rest of the front comes from the user's model and the variant that did best.
                best = min(engines, key=lambda engine: engine.gpu_ms)
                variants = [n for n, engine in found.items() if engine is best or n == 0]

    def _solve(self, state: SearchState, variant: int, goal: SolverGoal) -> Engine | None:
        """Return the best plan for a goal. It has no parameters if it has been built already."""
        predictor = state.predictors[variant]
        bisect = predictor.failures.has_unexplained_failures
        plan = predictor.solve(goal, 0, bisect_failures=bisect, is_rough=True)
        if not plan or plan.success_probability < _LEAST_SUCCESS_PROBABILITY:
            return None
        if np.median(excess(plan.figures, replace(goal, max_ms={}))) > 0:
            return None
        latency_ms, gpu_ms = (float(np.median(plan.figures.ms[t])) for t in ("latency", "gpu-time"))
        subgraphs = int(np.median(plan.figures.subgraphs))
        return Engine(
            model=self._model,
            batch=self._index.space.graph.batch,
            trial=None,
            latency_ms=latency_ms,
            gpu_ms=min(gpu_ms, latency_ms) if subgraphs else latency_ms,
            subgraphs=subgraphs,
            dla_share=float(np.median(plan.figures.dla_share)),
            params=state.params_for(plan) if state.is_new(plan) else None,
        )


def _widest_gap(points: Sequence[tuple[float, float]], limits_ms: Sequence[float]) -> float | None:
    """Return the latency in the middle of the front's largest gap that is still open, if any.

    A limit that has been tried counts as a point, since no plan under it has less GPU time.
    """
    latencies = sorted({*(latency_ms for latency_ms, _ in points), *limits_ms})
    least_gpu = {at: min((gpu for ms, gpu in points if ms <= at), default=at) for at in latencies}
    gaps = [
        (
            np.log(slow / fast) * np.log(least_gpu[fast] / max(least_gpu[slow], 1e-6)),
            (fast * slow) ** 0.5,
        )
        for fast, slow in pairwise(latencies)
        if slow > fast * (1 + _NARROWEST_GAP)
    ]
    area, middle_ms = max(gaps, default=(0, 0))
    return middle_ms if area > 0 else None
