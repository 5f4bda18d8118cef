"""A goal in the cost model's terms."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from dlasplit.cost_model.graph import Part
from dlasplit.goal import Goal
from dlasplit_spaces.space.records import SearchSpace


@dataclass(frozen=True, kw_only=True)
class SolverGoal:
    minimize: Part
    most_ms: Mapping[Part, float] = field(default_factory=dict)
    least_share: float = 0
    most_subgraphs: int
    most_drift: float | None = None


def solver_goal(goal: Goal, space: SearchSpace, *, is_profiled: bool = True) -> SolverGoal:
    """With no profile, the latency stands in for its parts, as it does when plans are ranked."""
    most_ms: dict[Part, float] = {}
    if goal.max_latency_ms:
        most_ms["latency"] = goal.max_latency_ms
    if goal.max_gpu_time_ms:
        part: Part = "gpu-time" if is_profiled else "latency"
        most_ms[part] = min(goal.max_gpu_time_ms, most_ms.get(part, math.inf))
    caps = (space.max_subgraphs, goal.max_subgraphs)
    return SolverGoal(
        minimize=goal.minimize if is_profiled else "latency",
        most_ms=most_ms,
        least_share=goal.min_dla_share or 0,
        most_subgraphs=min(cap for cap in caps if cap is not None),
        most_drift=goal.max_drift if space.harms else None,
    )
