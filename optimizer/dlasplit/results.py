"""The public records of what a study has found. `--json` prints them under the same names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from dlasplit.goal import Goal
from dlasplit_spaces.errors import DlasplitError
from dlasplit_spaces.plan import BuildOptions, Device, Precision
from dlasplit_workers.board import Arrangement, FailureKind, Identity, UnderLoad


@dataclass(frozen=True)
class Layer:
    """Where an ONNX node really runs, as read back from the built engine."""

    name: str
    device: Device
    precision: Precision


@dataclass(frozen=True, kw_only=True)
class Validation:
    """An engine's score on a whole validation set, beside that of the model in FP32."""

    metric: str
    samples: int
    value: float
    fp32_value: float

    drop: float
    """FP32's value less the engine's."""

    drop_interval: tuple[float, float]
    """The 95% confidence interval of the drop, for data like the set's."""

    labelled: bool
    """Whether a built-in metric had labels. If not, FP32's own answers stood in for them."""

    set_sha256: str
    """A hash of the samples and their labels, which is the same wherever they are kept."""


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

    gpu_layers: int | None = None
    """The number of the engine's layers on the GPU, reformats included."""

    ends_ms: float | None = None
    """For a model that was cut, its ends' time on the CPU of the machine that began the search."""

    drift_part: str | None = None
    """The output, and the part of it, whose error the drift is."""

    validation: Validation | None = None
    """This is measured for the finalists of a search with `validate`, or by `dlasplit.validate`."""

    predicted_latency_ms: float | None
    """What the guided sampler expected before the build."""

    predicted_interval_ms: tuple[float, float] | None = None
    """The interval in which it expected the first timing, with a probability of 95%."""

    build_minutes: float = 0.0
    """How long the engine took to build."""

    timings: int
    """How often the engine was timed. The latency is the median of those timings."""

    timing_only: bool
    """Whether it was built with placeholder INT8 ranges, so its outputs are wrong."""

    inferred: bool
    """Whether the device or precision of some node was inferred, since TensorRT did not tell it."""

    broken_pins: tuple[str, ...]
    """The nodes that run against a rule of the space file. With any, it is never the best."""

    rewrites: tuple[str, ...] = ()
    """The rewrites that were applied to the model. `layers` are those of the rewritten model."""

    options: BuildOptions = field(default_factory=BuildOptions)

    pack_ms: float | None = None
    unpack_ms: float | None = None
    """The time that NumPy takes to convert FP32 arrays to the formats of `options.io`, and back."""

    under_load: UnderLoad | None = None
    """This is measured for the finalists and baselines of a search with `beside` or `fps`."""

    layers: tuple[Layer, ...]


def has_unchecked_int8(result: Result) -> bool:
    """Tell whether an engine has INT8 layers whose accuracy is unknown.

    A timing-only engine does not count, since its outputs are known to be wrong.
    """
    has_int8 = any(layer.precision == "int8" for layer in result.layers)
    is_checked = result.drift is not None or result.validation
    return has_int8 and not is_checked and not result.timing_only


@dataclass(frozen=True, kw_only=True)
class EngineResult:
    """One engine of a deployment, with its figures while all the others ran too."""

    model: str

    trial: int | None
    """Its trial in that model's own study, or `None` for a bundle that runs as it is."""

    dla_core: int | None
    """This is `None` for an engine that runs on the GPU alone."""

    copies: int
    """How many frames it has in flight, each with its own context and stream."""

    batch: int
    dla_share: float

    fps: float
    """The frames a second of all its copies.

    A frame is one inference of a whole batch, or one image where the search chose the batch size.
    """

    latency_p99_ms: float
    deadline_ms: float | None

    drift: float | None
    timing_only: bool
    """Both are as in its own `Result`."""

    meets_deadline: bool
    """Whether its model kept both its rate and its deadline."""

    ends_ms: float | None = None
    """As in its own `Result`. No other figure of the deployment includes it."""


@dataclass(frozen=True, kw_only=True)
class Deployment:
    """Engines that were measured together on one board. An unmeasured figure is `None`."""

    trial: int
    """The number of its joint run."""

    simulated: bool
    arrangement: Arrangement

    throughput_fps: float
    """The images a second of all models together."""

    gpu_busy: float
    """The share of the time that the GPU works, by the engines' rates and their own profiles."""

    watts: float | None
    watts_above_idle: float | None

    joules_per_frame: float | None
    joules_per_frame_above_idle: float | None
    """Each power over the frames a second of all models together."""

    engines: tuple[EngineResult, ...]


@dataclass(frozen=True, kw_only=True)
class Counts:
    """The number of a study's trials in each state."""

    complete: int
    failed: int
    running: int
    interrupted: int
    """The trials that were unfinished when the search stopped. `resume` builds them again."""


@dataclass(frozen=True, kw_only=True)
class FailedTrial:
    """A trial whose engine could not be built or run, and the reason."""

    trial: int
    kind: FailureKind
    message: str


@dataclass(frozen=True, kw_only=True)
class Trade:
    """What a plan gains and loses against the fastest GPU-only engine, and the verdict on that."""

    baseline: str
    slowdown: float
    """The plan's latency divided by the baseline's."""

    gpu_freed_ms: float | None

    good: bool = False
    """Whether it is a split that frees a tenth of the GPU time, for at most 5 ms per ms freed."""

    better: tuple[Result, ...] = ()
    """Up to three measured plans that are good trades, and clearly better ones than this plan."""

    stay_on_gpu: bool
    """Whether the plan is a split, and neither it nor any other measured plan is a good trade."""

    message: str = ""
    """The verdict for people to read."""


@dataclass(frozen=True)
class Ending:
    """Why a search ended. Scripts may rely on the reason; the message is for people."""

    reason: Literal[
        "converged", "unconfirmed", "trials", "time", "exhausted", "failures", "unreachable"
    ]
    message: str

    gain_left: float | None = None
    """Once converged, how much worse than the optimum the best plan may be, at 95% confidence."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a study has found so far: its best plan, its baselines and its failures."""

    simulated: bool
    board: Identity

    goal: Goal
    """The goal, with the default DLA share filled in."""

    trials: Counts

    build_minutes: float = 0.0
    """The time that all boards together have spent on building the finished trials."""

    best: Result | None
    baselines: Mapping[str, Result]

    skipped_baselines: Mapping[str, str] = field(default_factory=dict)
    """The reason for each baseline that `baselines="needed"` has left out, by its name."""

    trade: Trade | None

    closest: Result | None
    """Where no plan keeps the limits, the one that breaks them least."""

    eased_limits: Mapping[str, int | float] = field(default_factory=dict)
    """Where no plan keeps the limits, fields of the goal with bounds. Any one admits a plan."""

    advice: str | None = None
    """Where no plan keeps the limits, what to do about that, for people to read."""

    noise: float | None
    """The relative spread between timings of one engine, once any has been timed again."""

    failures: tuple[FailedTrial, ...]

    ended: Ending | None
    """This is `None` while the search runs, and after it was interrupted."""

    waiting: str | None = None
    """What a search that has not ended waits for, if anything."""

    beside: str | None = None
    fps: float | None = None
    """The load that the finalists run under: the other model's file, and the frame rate."""

    deployment: Deployment | None = None
    """The best deployment that keeps every limit, in a search for a scenario, throughput or energy.

    Such a study has no `best`, `baselines` or `trade`, and its trials are joint runs.
    """

    deployment_baselines: Mapping[str, Deployment] = field(default_factory=dict)
    """What a user would deploy without a search: `gpu`, `fallback` and `each-device`."""

    closest_deployment: Deployment | None = None
    """Where no deployment keeps the limits, the one that is least late."""

    deployment_verdict: str | None = None
    """How the best deployment compares with the GPU alone, for people to read."""

    builds: Mapping[str, int] = field(default_factory=dict)
    """In a search for a deployment, the number of builds of each model, by its name."""

    @property
    def is_of_deployments(self) -> bool:
        return bool(self.builds)


class NoPlanError(DlasplitError):
    """No plan keeps the goal's limits. `summary` holds what was measured."""

    def __init__(self, message: str, summary: Summary) -> None:
        super().__init__(message)
        self.summary = summary

    def __reduce__(self) -> tuple[type["NoPlanError"], tuple[str, Summary]]:
        return type(self), (str(self), self.summary)
