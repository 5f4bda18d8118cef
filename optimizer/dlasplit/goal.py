"""The goal of a search: one objective, and any number of limits."""

import logging
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

from dlasplit.figures import BUILT_IN_METRICS, FIGURES, OBJECTIVES, Figures, Objective, Unit
from dlasplit.limits import Limit
from dlasplit.quantities import NO_LIMIT
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.text import known_name

_log = logging.getLogger(__name__)

Minimized = Literal[Objective, "energy"]
Maximized = Literal["throughput"]

DEFAULT_DLA_SHARE = 0.5
DEFAULT_MAX_DRIFT = 0.05


def _limit(figure: str, flag: str, when_broken: str, help: str) -> Any:
    """Declare a field of `Goal` as the bound of a limit. The arguments are those of `Limit`."""
    row = {"figure": FIGURES[figure], "flag": flag, "when_broken": when_broken, "help": help}
    return field(default=None, metadata=row)


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What a search minimizes, and the limits that a plan must keep."""

    minimize: Minimized = "latency"

    # This is the table of limits. The flags, the service's fields, Optuna's constraints and the
    # solver's limits on time all follow from it.
    min_dla_share: float | None = _limit(
        "dla_share",
        "--min-dla-share",
        "too little on the DLA",
        f"the least part of the arithmetic on the DLA (default {DEFAULT_DLA_SHARE}, or what the "
        "DLA can take if that is less; 0 for gpu-time)",
    )
    max_latency_ms: float | None = _limit(
        "latency_ms", "--max-latency", "too slow", "the most latency"
    )
    max_gpu_time_ms: float | None = _limit(
        "gpu_ms", "--max-gpu-time", "too much GPU time", "the most time on the GPU"
    )
    max_subgraphs: int | None = _limit(
        "dla_subgraphs", "--max-subgraphs", "too many subgraphs", "the most DLA subgraphs"
    )
    max_gpu_layers: int | None = _limit(
        "gpu_layers",
        "--max-gpu-layers",
        "too many GPU layers",
        "the most layers on the GPU, reformats included",
    )
    """A search can aim only for 0, which `--dla-only` sets. `export` can pick by any number."""

    max_drift: float | None = _limit(
        "drift",
        "--max-drift",
        "too much drift",
        "the most error against FP32 on the samples, such as 0.02 or 2%, or none "
        f"(default {DEFAULT_MAX_DRIFT} if there are samples and no limit on a metric)",
    )
    """`math.inf` or `"none"` turns the default limit off. In a summary, `None` is no limit."""

    metric: str | None = None
    """The measure of accuracy for the next limit: a built-in one, or `package.module:name`."""

    max_metric_drop: float | None = _limit(
        "metric_drop",
        "--max-metric-drop",
        "too low on the metric",
        "the most by which --metric may fall below FP32's",
    )

    maximize: Maximized | None = None
    """If set, this is the objective in place of `minimize`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "minimize", objective_name(self.minimize))
        object.__setattr__(self, "metric", self.metric and metric_name(self.metric))
        if self.max_drift is not None and str(self.max_drift).lower() == NO_LIMIT:
            object.__setattr__(self, "max_drift", math.inf)
        if self.minimize not in get_args(Minimized):
            known = ", ".join(get_args(Minimized))
            raise InputError(f"Cannot minimize {self.minimize!r}. Choose one of {known}.")
        object.__setattr__(self, "maximize", self.maximize and objective_name(self.maximize))
        if self.maximize not in (None, *get_args(Maximized)):
            raise InputError(f"Cannot maximize {self.maximize!r}. Only throughput can be.")
        if self.maximize and self.minimize != "latency":
            raise InputError("A search has one objective. Give --minimize or --maximize.")
        for limit, bound in bounds_of(self):
            limit.check(bound)
        check_metric(self.metric)

    def __str__(self) -> str:
        limits = [limit.describe(bound, self.metric) for limit, bound in bounds_of(self)]
        if self.maximize:
            return ", ".join([f"most {self.maximize}", *limits])
        least = "energy" if self.minimize == "energy" else OBJECTIVES[self.minimize].label
        return ", ".join([f"least {least}", *limits])

    @property
    def is_dla_only(self) -> bool:
        return self.max_gpu_layers == 0

    @property
    def needs_deployment(self) -> bool:
        """Whether the objective is a figure of engines that run together, and not of one engine."""
        return bool(self.maximize) or self.minimize == "energy"

    @property
    def time(self) -> Objective:
        """The time of one engine that is minimized."""
        if self.maximize or self.minimize == "energy":
            raise InputError(f"This study cannot pick a plan for the {self}. Start a new search.")
        return self.minimize


LIMITS: tuple[Limit, ...] = tuple(
    Limit(name=row.name, **row.metadata) for row in fields(Goal) if row.metadata
)
if len({limit.figure for limit in LIMITS}) < len(LIMITS):
    raise TypeError("A figure can have only one limit, whose constraint is named after it.")


def bounds_of(goal: Goal) -> Iterator[tuple[Limit, float]]:
    """Yield each limit that a goal sets, with its bound."""
    for limit in LIMITS:
        if limit.binds(bound := getattr(goal, limit.name)):
            yield limit, bound


def objective_ms(goal: Goal, figures: Figures) -> float:
    """Return the time that the goal minimizes."""
    return figures.or_latency(figures.value_of(OBJECTIVES[goal.time]))


def constraint_violations(goal: Goal, figures: Figures) -> dict[str, float]:
    """Return how far each limit is broken, by its figure's name. One that is kept has 0 or less.

    A limit on accuracy is left out if accuracy was not measured.
    """
    return {
        limit.figure.name: limit.violation(bound, value)
        for limit, bound in bounds_of(goal)
        if (value := figures.value_of(limit.figure)) is not None
    }


def broken_limits(goal: Goal, figures: Figures) -> list[Limit]:
    """Return the limits of a goal that an engine does not keep."""
    violations = constraint_violations(goal, figures)
    return [limit for limit in LIMITS if violations.get(limit.figure.name, 0) > 0]


def objective_name(text: str) -> str:
    """Return the objective that `text` names in any letter case, or else `text`."""
    return known_name(text, get_args(Minimized) + get_args(Maximized))


def metric_name(text: str) -> str:
    """Return the built-in metric that `text` names in any letter case, or else `text`."""
    return known_name(text, BUILT_IN_METRICS)


def check_metric(metric: str | None) -> None:
    """Raise `InputError` for text that names neither a built-in metric nor a user's own."""
    if metric not in (None, *BUILT_IN_METRICS) and not re.fullmatch(r"[\w.]+:[\w.]+", metric or ""):
        raise InputError(
            f"{metric!r} is no metric. "
            f"Give {', '.join(BUILT_IN_METRICS)}, or package.module:function."
        )


def warn_of_percentages(bounds: Mapping[str, Any]) -> None:
    """Warn of a limit on accuracy of 1 or more, which was probably meant as a percentage.

    `bounds` has any of the fields of `Goal`, by name.
    """
    wholes = {
        Unit.RELATIVE_ERROR: "the outputs' size",
        Unit.SCORE: "a metric that runs from 0 to 1",
    }
    for limit in LIMITS:
        bound, whole = bounds.get(limit.name), wholes.get(limit.figure.unit)
        if whole and bound is not None and 1 <= bound < math.inf:
            _log.warning(
                "%s",
                f"{limit.flag} {bound:g} means {100 * bound:g}% of {whole}, which hardly limits "
                f"anything. For {bound:g}%, give {bound / 100:g} or {bound:g}%.",
            )
