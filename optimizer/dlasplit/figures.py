"""The figures by which engines are compared: the table of them, and their values for an engine.

The limits that a user can set on a figure are the fields of `dlasplit.goal.Goal`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import NATIVE_FORMATS, Plan
from dlasplit_workers.board import Measurement
from dlasplit_workers.parsers.profile import is_usable, reattribute_dla_time

Objective = Literal["latency", "transfer", "gpu-time"]

BUILT_IN_METRICS = ("top1", "map", "miou")

PROFILER_SLOWDOWN = 1.1
"""The usual ratio of a profile's total to the latency."""


class Unit(Enum):
    """What a figure is measured in. This decides how a limit on it is typed and compared."""

    MILLISECONDS = auto()
    SHARE = auto()
    COUNT = auto()
    RELATIVE_ERROR = auto()
    SCORE = auto()


@dataclass(frozen=True)
class Figure:
    """One row of the table of figures."""

    name: str
    """Its field in `Figures` and in `Result`, and the name of its constraint in Optuna."""

    label: str
    unit: Unit

    objective: Objective | None = None
    """For a time, its name after `--minimize` and in the cost model."""

    @property
    def is_time(self) -> bool:
        return self.unit is Unit.MILLISECONDS


FIGURES: Mapping[str, Figure] = {
    figure.name: figure
    for figure in (
        Figure("latency_ms", "latency", Unit.MILLISECONDS, objective="latency"),
        Figure("gpu_ms", "GPU time", Unit.MILLISECONDS, objective="gpu-time"),
        Figure("transfer_ms", "transfer time", Unit.MILLISECONDS, objective="transfer"),
        Figure("drift", "drift", Unit.RELATIVE_ERROR),
        Figure("metric_drop", "metric drop", Unit.SCORE),
        Figure("dla_share", "DLA share", Unit.SHARE),
        Figure("dla_subgraphs", "subgraphs", Unit.COUNT),
        Figure("gpu_layers", "GPU layers", Unit.COUNT),
    )
}

OBJECTIVES: Mapping[Objective, Figure] = {
    figure.objective: figure for figure in FIGURES.values() if figure.objective
}


@dataclass(frozen=True, kw_only=True)
class Figures:
    """The value of each figure for one engine. A figure that was not measured is `None`."""

    latency_ms: float
    transfer_ms: float | None
    gpu_ms: float | None
    dla_share: float
    dla_subgraphs: int
    drift: float | None = None
    metric_drop: float | None = None
    gpu_layers: int | None = None

    def value_of(self, figure: Figure) -> float | None:
        """Return a figure's value, with the latency in place of a time that is unknown."""
        value: float | None = getattr(self, figure.name)
        return self.or_latency(value) if figure.is_time else value

    def or_latency(self, part_ms: float | None) -> float:
        """Return a part of the latency or, where no profile has measured it, the whole latency."""
        return self.latency_ms if part_ms is None else part_ms

    def at_latency(self, latency_ms: float) -> "Figures":
        """Return the figures for another timing of the engine. Times keep their proportions."""
        scale = latency_ms / self.latency_ms
        return replace(
            self,
            latency_ms=latency_ms,
            transfer_ms=self.transfer_ms and self.transfer_ms * scale,
            gpu_ms=self.gpu_ms and self.gpu_ms * scale,
        )


def figures_of(graph: Graph, plan: Plan, measurement: Measurement) -> Figures:
    """Work out the figures of a measured engine, except those of accuracy.

    Profiling slows a run down. So the latency is the one that was timed without the profiler, and
    the profile only says how it divides into parts.
    """
    latency_ms = measurement.timing.median_ms
    on_dla = [node for node in graph.nodes if measurement.placement[node.name].device == "dla"]
    rows = reattribute_dla_time(measurement.profile)
    transfer_ms = gpu_ms = None
    if not on_dla:
        transfer_ms, gpu_ms = 0.0, latency_ms
    elif is_usable(rows, has_dla=True):
        scale = latency_ms / sum(row.ms for row in rows)
        transfer_ms = scale * sum(row.ms for row in rows if row.kind == "transfer")
        gpu_ms = scale * sum(row.ms for row in rows if row.kind != "dla")
    return Figures(
        latency_ms=latency_ms,
        transfer_ms=transfer_ms,
        gpu_ms=gpu_ms,
        dla_share=graph.share(on_dla),
        dla_subgraphs=len(measurement.subgraphs),
        gpu_layers=_gpu_layers(graph, plan, measurement),
    )


def _gpu_layers(graph: Graph, plan: Plan, measurement: Measurement) -> int:
    """Count an engine's layers on the GPU: as the board did, or by its profile, or by its nodes.

    Without a profile, each input and output that is in no format of the DLA's counts as a reformat.
    """
    if measurement.gpu_layers is not None:
        return measurement.gpu_layers
    if measurement.profile:
        return sum(row.kind != "dla" for row in measurement.profile)
    native = {port.tensor for port in plan.options.io if port.format in NATIVE_FORMATS}
    nodes = sum(choice.device == "gpu" for choice in measurement.placement.values())
    return nodes + (len({*graph.inputs, *graph.outputs} - native) if measurement.subgraphs else 0)
