"""A search's goal, in the terms of the cost model and the solver."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from dlasplit.figures import Objective
from dlasplit.goal import Goal, bounds_of
from dlasplit_spaces.space.records import SearchSpace


@dataclass(frozen=True, kw_only=True)
class SolverGoal:
    """The objective and the constraints of one MILP."""

    minimize: Objective
    max_ms: Mapping[Objective, float] = field(default_factory=dict)
    min_share: float = 0
    max_subgraphs: int
    max_drift: float | None = None

    @property
    def weights(self) -> Mapping[Objective, float]:
        """The weight of each time in the objective. The small ones break ties as a ranking does."""
        return {"latency": 0.001, "gpu-time": 0.004, self.minimize: 1}


def solver_goal(goal: Goal, space: SearchSpace, *, is_profiled: bool = True) -> SolverGoal:
    """Translate a goal for the solver.

    On a board that gives no profile, the latency stands in for the other times, as it does when
    plans are ranked.
    """
    max_ms: dict[Objective, float] = {}
    for limit, bound in bounds_of(goal):
        if limit.figure.objective:
            time: Objective = limit.figure.objective if is_profiled else "latency"
            max_ms[time] = min(bound, max_ms.get(time, math.inf))
    caps = (space.max_subgraphs, goal.max_subgraphs)
    return SolverGoal(
        minimize=goal.time if is_profiled else "latency",
        max_ms=max_ms,
        min_share=goal.min_dla_share or 0,
        max_subgraphs=min(cap for cap in caps if cap is not None),
        max_drift=goal.max_drift if space.sensitivities else None,
    )
