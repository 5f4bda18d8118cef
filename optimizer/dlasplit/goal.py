"""A goal: one objective, and any number of limits."""

import logging
import math
import re
from dataclasses import dataclass
from typing import Literal, get_args

from dlasplit.figures import Figures
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.text import known_name

_log = logging.getLogger(__name__)

Objective = Literal["latency", "transfer", "gpu-time"]

DEFAULT_MAX_DRIFT = 0.05

_ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What a search minimizes, and the limits that a plan must keep."""

    minimize: Objective = "latency"

    min_dla_share: float | None = None
    """By default 0.5, or what the DLA can take if that is less, or 0 when minimizing GPU time."""

    max_latency_ms: float | None = None
    max_gpu_time_ms: float | None = None
    max_subgraphs: int | None = None

    max_drift: float | None = None
    """By default 0.05 if the study has samples. Without samples there can be none."""

    metric: str | None = None
    """`top1`, or `package.module:function`."""

    max_metric_drop: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "minimize", objective_name(self.minimize))
        object.__setattr__(self, "metric", self.metric and metric_name(self.metric))
        if self.minimize not in get_args(Objective):
            known = ", ".join(get_args(Objective))
            raise InputError(f"Cannot minimize {self.minimize!r}. Choose one of {known}.")
        if self.min_dla_share is not None and not 0 <= self.min_dla_share <= 1:
            raise InputError(
                f"The least DLA share is {self.min_dla_share:g}. "
                "Give a fraction from 0 to 1, such as 0.5 for 50%."
            )
        for name, ms in ("latency", self.max_latency_ms), ("GPU time", self.max_gpu_time_ms):
            if ms is not None and not 0 < ms < math.inf:
                raise InputError(f"The limit on {name} is {ms:g}. Give milliseconds above 0.")
        if self.max_subgraphs is not None and (self.max_subgraphs < 0 or self.max_subgraphs % 1):
            raise InputError(f"The limit on subgraphs is {self.max_subgraphs}. Give 0, 1, 2...")
        if self.max_drift is not None and not 0 < self.max_drift < math.inf:
            raise InputError(f"The limit on drift is {self.max_drift:g}. Give a number above 0.")
        if self.max_metric_drop is not None and not 0 <= self.max_metric_drop < math.inf:
            raise InputError(f"The metric may drop by {self.max_metric_drop:g}. Give 0 or more.")
        if (self.metric is None) != (self.max_metric_drop is None):
            raise InputError("--metric and --max-metric-drop go together. Give both or neither.")
        if self.metric is not None and not re.fullmatch(r"top1|[\w.]+:[\w.]+", self.metric):
            raise InputError(
                f"{self.metric!r} is no metric. Give top1, or package.module:function."
            )

    def __str__(self) -> str:
        objective = {"latency": "latency", "transfer": "transfer time", "gpu-time": "GPU time"}
        limits = [
            text.format(limit)
            for limit, text in (
                (self.min_dla_share or None, "DLA share at least {:.1%}"),
                (self.max_latency_ms, "latency at most {:g} ms"),
                (self.max_gpu_time_ms, "GPU time at most {:g} ms"),
                (self.max_subgraphs, "subgraphs at most {}"),
                (self.max_drift, "drift at most {:g}"),
                (self.max_metric_drop, f"{self.metric} down by at most {{:g}}"),
            )
            if limit is not None
        ]
        return ", ".join([f"least {objective[self.minimize]}", *limits])


def objective_name(text: str) -> str:
    """The objective that `text` names in any letter case, or else `text`."""
    return known_name(text, get_args(Objective))


def metric_name(text: str) -> str:
    """The built-in metric that `text` names in any letter case, or else `text`."""
    return known_name(text, ["top1"])


def warn_of_percentages(max_drift: float | None, max_metric_drop: float | None) -> None:
    """Warn of a limit of 1 or more, which is allowed, but was probably meant as a percentage."""
    limits = (
        ("--max-drift", max_drift, "the outputs' size"),
        ("--max-metric-drop", max_metric_drop, "a metric that runs from 0 to 1"),
    )
    for flag, limit, whole in limits:
        if limit is not None and 1 <= limit < math.inf:
            _log.warning(
                "%s",
                f"{flag} {limit:g} means {100 * limit:g}% of {whole}, which hardly limits "
                f"anything. For {limit:g}%, give {limit / 100:g} or {limit:g}%.",
            )


def objective_ms(goal: Goal, figures: Figures) -> float:
    parts = {"transfer": figures.transfer_ms, "gpu-time": figures.gpu_ms}
    return or_latency(parts.get(goal.minimize), figures)


def constraint_violations(goal: Goal, figures: Figures) -> dict[str, float]:
    """How far each limit is broken, as a fraction. One that is kept has 0 or less."""
    over = {}
    if goal.min_dla_share:
        over["dla_share"] = goal.min_dla_share - figures.dla_share - _ROUNDING
    if goal.max_latency_ms:
        over["latency_ms"] = figures.latency_ms / goal.max_latency_ms - 1
    if goal.max_gpu_time_ms:
        over["gpu_ms"] = or_latency(figures.gpu_ms, figures) / goal.max_gpu_time_ms - 1
    if goal.max_subgraphs is not None:
        over["dla_subgraphs"] = (figures.dla_subgraphs + 1) / (goal.max_subgraphs + 1) - 1
    if goal.max_drift and figures.drift is not None:
        over["drift"] = figures.drift / goal.max_drift - 1
    if goal.max_metric_drop is not None and figures.metric_drop is not None:
        over["metric_drop"] = figures.metric_drop - goal.max_metric_drop - _ROUNDING
    return over


def or_latency(part_ms: float | None, figures: Figures) -> float:
    """A part of the latency or, where no profile tells it, the whole."""
    return figures.latency_ms if part_ms is None else part_ms
