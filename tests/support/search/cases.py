"""The goals that the searches are given, and the score of the plan that a search picks."""

import math
from dataclasses import dataclass

from dlasplit.goal import Goal
from dlasplit.selection.default_share import resolve_defaults
from dlasplit_spaces.plan import Choice, Plan
from tests.support.search.boards import Plain
from tests.support.search.optimum import best_plan


@dataclass(frozen=True)
class Cost:
    """A pick's noise-free objective, and its latency over the limit, if there is one."""

    objective_ms: float = math.inf
    over_limit: float = 0

    def score(self, optimum_ms: float) -> float:
        """Return the objective over the optimum.

        A pick that only noise let under the limit scores no better than its latency over the limit.
        """
        ratio = self.objective_ms / optimum_ms
        return max(ratio, self.over_limit) if self.over_limit > 1 else ratio


def goals(board: Plain) -> list[Goal]:
    """Return the default goal, and the least GPU time under a latency limit that binds.

    That limit lies halfway between the GPU's own latency and that of the plan with least GPU time.
    """
    least_gpu_time = best_plan(board, Goal(minimize="gpu-time"))
    on_gpu = board.space.automatic_plan(Choice("gpu", "int8"))
    limit_ms = (board.truth(least_gpu_time).latency_ms + board.truth(on_gpu).latency_ms) / 2
    limit_ms = max(limit_ms, 1.05 * board.truth(on_gpu).latency_ms)
    asked = Goal(), Goal(minimize="gpu-time", max_latency_ms=limit_ms)
    return [resolve_defaults(goal, board.space) for goal in asked]


def cost_of(board: Plain, goal: Goal, plan: Plan | None) -> Cost:
    """Return a pick's true cost, which is infinite if there is no pick."""
    if not plan:
        return Cost()
    truth = board.truth(plan)
    objective_ms = truth.latency_ms if goal.minimize == "latency" else truth.gpu_ms
    return Cost(objective_ms, truth.latency_ms / (goal.max_latency_ms or math.inf))
