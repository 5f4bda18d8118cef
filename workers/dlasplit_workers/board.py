"""The board protocol, and the records that cross it.

Records only ever gain fields with defaults, so a board written today keeps working.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Choice, Offers, Plan, Precision

DEFAULT_BUILD_TIMEOUT_S = 1800


@dataclass(frozen=True, kw_only=True)
class Workload:
    """A model, and what stays the same for all of its jobs.

    A study has one for the user's model, and one for each rewritten form of it.
    """

    graph: Graph
    model: Path
    """The prepared ONNX file, on the board's own disk. Read only."""

    model_sha256: str
    scales: Mapping[str, float] = field(default_factory=dict)
    """The INT8 scale of each calibrated tensor. Its range is 127 times that."""

    timing_only: bool = False
    """Give placeholder ranges to tensors without a scale. The engine's outputs are then wrong."""

    dla_core: int = 0
    build_timeout_s: float = DEFAULT_BUILD_TIMEOUT_S

    max_build_s: float | None = None
    """If set, a build may take this long in all while it makes progress, and `build_timeout_s`
    counts from its last sign of progress. If not, `build_timeout_s` limits the whole build."""

    samples: Path | None = None
    """An .npz file on the board's own disk, with each batch's inputs under `NUMBER/NAME`."""


@dataclass(frozen=True, kw_only=True)
class Identity:
    """What decides a board's timings. Boards that differ in any of it cannot share a study."""

    module: str
    """Such as `AGX Orin 64GB`, or the name of a desktop GPU."""

    tensorrt: str
    power_mode: str = "unknown"
    simulated: bool = False

    def __str__(self) -> str:
        mode = "" if self.power_mode == "unknown" else f", {self.power_mode}"
        return f"{'simulated ' * self.simulated}{self.module} (TensorRT {self.tensorrt}{mode})"


@dataclass(frozen=True, kw_only=True)
class Probe:
    """What a board can do with one model."""

    identity: Identity
    dla_cores: int
    refusals: Mapping[str, str] = field(default_factory=dict)
    """The nodes that the DLA will not take, each with the reason."""

    chip: Literal["xavier", "orin"] | None = None
    precisions: tuple[Precision, ...] = ("fp32", "fp16", "int8")
    max_subgraphs: int = 16
    clocks_locked: bool | None = None
    """`None` where the board cannot tell."""

    offers: Offers = field(default_factory=Offers)
    runs_loads: bool = False
    """Whether it answers a job's `load`."""


@dataclass(frozen=True, kw_only=True)
class Load:
    """The conditions in which an engine will be used."""

    fps: float | None = None
    """Without a rate, it runs flat out."""

    has_neighbour: bool = False
    """Another model runs flat out on the GPU meanwhile."""

    beside: Path | None = None
    """That model's engine, if its job left one."""


@dataclass(frozen=True, kw_only=True)
class UnderLoad:
    """How an engine fared under a load. Latencies are by the wall clock, waits included."""

    latency_ms: float
    latency_p99_ms: float
    fps: float

    beside_kept: float | None = None
    """The share of its throughput that the other model kept."""

    both_cores_fps: float | None = None
    """With one copy flat out on each DLA core, and nothing beside them."""

    watts: float | None = None
    """The whole module's, with the engine alone at that rate."""

    joules_per_frame: float | None = None


@dataclass(frozen=True, kw_only=True)
class Job:
    """One plan to build and time, or one engine to time again."""

    workload: Workload
    plan: Plan
    folder: Path
    """An empty folder on the board's own disk. The caller owns it and all that is put there."""

    seed: int = 0
    """Differs from job to job, for boards that draw random numbers."""

    engine: Path | None = None
    """The engine of an earlier measurement of this plan: time it, and build nothing.

    The caller then reads only the timing, the temperature and `throttled`.
    """

    load: Load | None = None
    """Also run the engine under this load, and answer with `under_load`."""


@dataclass(frozen=True, kw_only=True)
class Timing:
    """Device time of one inference, without the profiler."""

    median_ms: float
    p90_ms: float | None = None
    p99_ms: float | None = None
    runs: int = 1


@dataclass(frozen=True)
class Row:
    """One engine layer of a profiled run."""

    name: str
    ms: float
    kind: Literal["gpu", "dla", "transfer", "reformat"]
    """A GPU layer, a whole DLA subgraph, a copy at a DLA border, or a copy between GPU layers."""

    nodes: tuple[str, ...] = ()
    """The nodes that a `gpu` or `dla` row ran, as far as they are known."""

    tensor: str | None = None
    """The graph's tensor that a `transfer` or `reformat` row copied, if it is known."""


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """A built engine as it turned out, whatever was asked."""

    timing: Timing
    placement: Mapping[str, Choice]
    """Where every node of the graph really runs."""

    subgraphs: tuple[tuple[str, ...], ...] = ()
    """The nodes of each DLA subgraph."""

    inferred: bool = False
    """Whether any node's device or precision was worked out, and not read back."""

    profile: tuple[Row, ...] = ()
    """In the order of execution, or empty. Profiling slows a run: the sum exceeds the latency."""

    build_s: float = 0.0
    clocks_locked: bool | None = None

    temperature_c: float | None = None
    """The highest while it was timed."""

    throttled: bool = False
    """The board held its clocks down meanwhile. The search lets it cool, and times it again."""

    pack_ms: float | None = None
    unpack_ms: float | None = None
    """The host's time to turn FP32 arrays into the plan's `io`, and back."""

    under_load: UnderLoad | None = None


FailureKind = Literal[
    "build-failed", "run-failed", "crashed", "timed-out", "out-of-memory", "not-finite"
]


@dataclass(frozen=True)
class Failure:
    """A plan that gave no timing on a board that is still sound."""

    kind: FailureKind
    message: str
    nodes: tuple[str, ...] = ()
    """The nodes that the builder blamed, if any."""


Outcome = Measurement | Failure

ENGINE_FILE = "model.engine"
LOG_FILE = "build.log"
TIMING_CACHE_FILE = "timing.cache"
CALIBRATION_FILE = "calibration.cache"
OUTPUTS_FILE = "outputs.npz"
LAYERS_FILE = "layers.json"
"""The engine inspector's output."""

JOB_FILES = (ENGINE_FILE, LOG_FILE, TIMING_CACHE_FILE, CALIBRATION_FILE, OUTPUTS_FILE, LAYERS_FILE)


class Board(Protocol):
    """Whatever can be probed, and can build and time a plan.

    Calls come one at a time, though not from one thread. Either may be repeated, and the process
    may be killed during either. A fault of the board itself is an exception, best a `RunError`:
    the search then drops the board and gives its plan to another, so that a lost board is never
    learned as a bad plan. Only a plan on which boards are lost three times counts as failed.

    A call that outlasts the workload's build timeout by more than a timing takes is given up, and
    further calls may come while it still runs. Where the workload has a `max_build_s`, any change
    to the files in the job's folder counts as progress.

    A board may also have a `close()` method. It is called at the end, possibly during `measure`,
    which it should then cut short.
    """

    def probe(self, workload: Workload) -> Probe:
        """Say what this board is, and which of the model's nodes its DLA refuses."""
        ...

    def measure(self, job: Job) -> Outcome:
        """Build and time the job's plan.

        Leave in `job.folder` those that exist of `model.engine`, `build.log`, `timing.cache` and
        `layers.json`. If the workload has samples, a new engine's outputs for them go in
        `outputs.npz`, with keys of the same form. Without that file, the plan's accuracy is
        unchecked.
        """
        ...
