"""What a study has found. `--json` prints these records under the same names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from dlasplit.goal import Goal
from dlasplit_spaces.errors import DlasplitError
from dlasplit_spaces.plan import BuildOptions, Device, Precision
from dlasplit_workers.board import FailureKind, Identity, UnderLoad


@dataclass(frozen=True)
class Layer:
    """Where an ONNX node really runs, as read back from the built engine."""

    name: str
    device: Device
    precision: Precision


@dataclass(frozen=True, kw_only=True)
class Result:
    """One measured engine. A figure that was not measured is `None`."""

    trial: int
    simulated: bool
    latency_ms: float
    latency_p90_ms: float | None
    latency_p99_ms: float | None
    transfer_ms: float | None
    gpu_ms: float | None
    dla_share: float
    drift: float | None
    metric_drop: float | None
    dla_subgraphs: int

    predicted_latency_ms: float | None
    """What the guided sampler expected before the build."""

    timings: int
    """How often the engine was timed. The latency is the median of those timings."""

    timing_only: bool
    """It was built with placeholder INT8 ranges, so its outputs are wrong."""

    inferred: bool
    """TensorRT did not tell the device or precision of some node, so it was worked out."""

    broken_pins: tuple[str, ...]
    """The nodes that run against a rule of the space file. With any, it is never the best."""

    rewrites: tuple[str, ...] = ()
    """Those that the model underwent. `layers` are then the rewritten model's."""

    options: BuildOptions = field(default_factory=BuildOptions)

    pack_ms: float | None = None
    unpack_ms: float | None = None
    """The host's time to make the engine's `options.io` of FP32 arrays, and back, in NumPy."""

    under_load: UnderLoad | None = None
    """For the finalists and baselines of a search with `beside` or `fps`."""

    layers: tuple[Layer, ...]


def has_unchecked_int8(result: Result) -> bool:
    """A timing-only engine does not count: it is known to be wrong."""
    has_int8 = any(layer.precision == "int8" for layer in result.layers)
    return has_int8 and result.drift is None and not result.timing_only


@dataclass(frozen=True, kw_only=True)
class Counts:
    complete: int
    failed: int
    running: int
    interrupted: int
    """Unfinished when their driver stopped. `resume` builds them again."""


@dataclass(frozen=True, kw_only=True)
class FailedTrial:
    trial: int
    kind: FailureKind
    message: str


@dataclass(frozen=True, kw_only=True)
class Trade:
    """What the best plan gains and loses against the fastest GPU-only engine."""

    baseline: str
    slowdown: float
    """Its latency over the baseline's."""

    gpu_freed_ms: float | None
    stay_on_gpu: bool
    """It frees under a tenth of the GPU time, or pays over 5 ms of latency for each ms freed."""


@dataclass(frozen=True)
class Ending:
    """Why a search ended. Scripts may rely on the reason; the message is for people."""

    reason: Literal["converged", "trials", "time", "exhausted", "failures", "unreachable"]
    message: str


@dataclass(frozen=True, kw_only=True)
class Summary:
    simulated: bool
    board: Identity

    goal: Goal
    """With the default DLA share filled in."""

    trials: Counts
    best: Result | None
    baselines: Mapping[str, Result]
    trade: Trade | None

    closest: Result | None
    """Where no plan keeps the limits, the one that breaks them least."""

    noise: float | None
    """The relative spread between timings of one engine, once any has been timed again."""

    failures: tuple[FailedTrial, ...]

    ended: Ending | None
    """`None` while the search runs, and after it was interrupted."""

    waiting: str | None = None
    """What a search that has not ended waits for, if anything."""

    beside: str | None = None
    fps: float | None = None
    """The load that the finalists run under: the other model's file, and the frame rate."""


class NoPlanError(DlasplitError):
    """No plan keeps the goal's limits. `summary` holds what was measured."""

    def __init__(self, message: str, summary: Summary) -> None:
        super().__init__(message)
        self.summary = summary

    def __reduce__(self) -> tuple[type["NoPlanError"], tuple[str, Summary]]:
        return type(self), (str(self), self.summary)
