"""The figures by which engines are compared."""

from dataclasses import dataclass, replace

from dlasplit_spaces.graph.records import Graph
from dlasplit_workers.board import Measurement
from dlasplit_workers.parsers.profile import is_usable, reattribute_dla_time


@dataclass(frozen=True, kw_only=True)
class Figures:
    """A figure that was not measured is `None`."""

    latency_ms: float
    transfer_ms: float | None
    gpu_ms: float | None
    dla_share: float
    dla_subgraphs: int
    drift: float | None = None
    metric_drop: float | None = None

    def at_latency(self, latency_ms: float) -> "Figures":
        """The same engine by another timing. Its parts keep their proportions."""
        scale = latency_ms / self.latency_ms
        return replace(
            self,
            latency_ms=latency_ms,
            transfer_ms=self.transfer_ms and self.transfer_ms * scale,
            gpu_ms=self.gpu_ms and self.gpu_ms * scale,
        )


def figures_of(graph: Graph, measurement: Measurement) -> Figures:
    """Profiling slows a run, so the profile only divides up the latency that was timed without."""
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
    )
