"""The board protocol, and the records that pass between a search and a board.

These names are public. Records only ever gain fields with defaults, so a board written today keeps
working.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from dlasplit_spaces.errors import Outage
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Choice, Offers, Plan, Precision, Typing

DEFAULT_BUILD_TIMEOUT_S = 1800


@dataclass(frozen=True, kw_only=True)
class Workload:
    """A model, with the settings that stay the same for all of its jobs.

    A study has one workload for each variant: the user's model, and each rewritten one.
    """

    graph: Graph
    model: Path
    """The prepared ONNX file, on the board's own disk. A board must not change it."""

    model_sha256: str
    scales: Mapping[str, float] = field(default_factory=dict)
    """The INT8 scale of each calibrated tensor. A tensor's range is 127 times its scale."""

    timing_only: bool = False
    """Whether tensors without a scale get placeholder ranges, which make the outputs wrong."""

    dla_core: int = 0
    build_timeout_s: float = DEFAULT_BUILD_TIMEOUT_S

    max_build_s: float | None = None
    """The time that a build may take in all, as long as it makes progress.

    If it is set, `build_timeout_s` counts from the last sign of progress. If not, `build_timeout_s`
    limits the whole build.
    """

    samples: Path | None = None
    """An .npz file on the board's own disk, with each batch's inputs under `NUMBER/NAME`."""

    exposed: tuple[str, ...] = ()
    """Inner tensors whose values for the samples are wanted beside the outputs.

    They are those that the model's tail reads. The engine that is timed must not output them.
    """

    plugins: tuple[str, ...] = ()
    """The TensorRT plugin libraries to load before the model or an engine, on the board's disk."""

    def scales_for(self, plan: Plan) -> dict[str, float]:
        """Return the scales to build a plan with, in which tensors that the DLA ties share one."""
        from dlasplit_spaces.calibration.scales import tied_for

        on_dla = [name for name, choice in plan.layers.items() if choice == ("dla", "int8")]
        return tied_for(self.graph, self.scales, on_dla)

    def typed_scales_for(self, plan: Plan) -> dict[str, float]:
        """Return the scales of a plan's typed model, which has any placeholders written into it."""
        from dlasplit_spaces.calibration.scales import PLACEHOLDER_SCALE, float_tensors

        unscaled = float_tensors(self.graph) if self.timing_only else []
        return dict.fromkeys(unscaled, PLACEHOLDER_SCALE) | self.scales_for(plan)


@dataclass(frozen=True, kw_only=True)
class Identity:
    """The facts that decide a board's timings. Boards that differ in any cannot share a study."""

    module: str
    """The name of the Jetson module, such as `AGX Orin 64GB`, or of a desktop GPU."""

    tensorrt: str
    power_mode: str = "unknown"
    simulated: bool = False

    def __str__(self) -> str:
        mode = "" if self.power_mode == "unknown" else f", {self.power_mode}"
        module = f"simulated {self.module}" if self.simulated else self.module
        return f"{module} (TensorRT {self.tensorrt}{mode})"


@dataclass(frozen=True, kw_only=True)
class Probe:
    """A board's description of itself, and of what it can do with one model."""

    identity: Identity
    dla_cores: int
    refusals: Mapping[str, str] = field(default_factory=dict)
    """The nodes that the DLA will not take, each with the reason."""

    chip: Literal["xavier", "orin"] | None = None
    precisions: tuple[Precision, ...] = ("fp32", "fp16", "int8")
    max_subgraphs: int = 16
    """The most DLA subgraphs that one engine may have."""

    clocks_locked: bool | None = None
    """Whether the clocks are fixed, as after `jetson_clocks`. `None` if the board cannot tell."""

    offers: Offers = field(default_factory=Offers)
    """The build options that this board supports."""

    runs_loads: bool = False
    """Whether the board can run a job's `load`, and fills in `Measurement.under_load`."""

    runs_inputs: bool = False
    """Whether the board can run an engine on a job's `inputs`."""

    runs_deployments: bool = False
    """Whether the board can run a job's `deployment`, and fills in `Measurement.joint_run`."""

    reads_power: bool = False
    """Whether a joint run on this board has the module's power."""

    typing: Typing = "weak"
    """Whether its TensorRT takes precisions as requests, or from the model's types as 11 does."""

    refused_precisions: Mapping[str, Precision] = field(default_factory=dict)
    """The nodes that the DLA takes in one precision alone, each with the one that it refuses."""

    builds_loadables: bool = False
    """Whether the board answers a job's `loadable`."""


@dataclass(frozen=True, kw_only=True)
class Load:
    """The conditions in which an engine will be used."""

    fps: float | None = None
    """The rate at which frames arrive. With `None`, the engine runs as fast as it can."""

    has_neighbour: bool = False
    """Whether a background model runs on the GPU meanwhile, as fast as it can."""

    beside: Path | None = None
    """The background model's engine on the board's own disk, if its build left one."""


@dataclass(frozen=True, kw_only=True)
class UnderLoad:
    """An engine's figures under a `Load`. Latencies are by the wall clock, waits included."""

    latency_ms: float
    latency_p99_ms: float
    fps: float

    beside_kept: float | None = None
    """The share of its own throughput that the background model kept."""

    both_cores_fps: float | None = None
    """The total throughput of one copy of the engine on each DLA core, with no other work."""

    watts: float | None = None
    """The whole module's power, while the engine runs alone at the load's frame rate."""

    joules_per_frame: float | None = None


Arrangement = Literal["processes", "threads"]
"""Whether each engine of a deployment has a process of its own, or all are threads of one."""


@dataclass(frozen=True, kw_only=True)
class DeployedEngine:
    """One engine of a deployment. Its workload's files may be missing from the board."""

    workload: Workload
    plan: Plan

    engine: Path | None
    """The engine on the board's own disk, if its build left one."""

    dla_core: int | None
    """The core to load it on, or `None` if it runs on the GPU alone."""

    copies: int = 1
    """How many frames it has in flight. Each copy has its own context, stream and thread."""

    fps: float | None = None
    """The rate at which its frames arrive, late or not. With `None`, it runs as fast as it can."""


@dataclass(frozen=True, kw_only=True)
class EngineRun:
    """One engine's figures in a joint run. A latency counts from the frame's arrival."""

    fps: float
    """The inferences that all of its copies finished in a second."""

    latency_ms: float
    latency_p99_ms: float

    frames: tuple[tuple[float, float], ...] = ()
    """The arrival and the finish of its first few frames, in ms on a clock that all share."""


@dataclass(frozen=True, kw_only=True)
class JointRun:
    """The figures of a deployment's engines, in their order, when they all ran together."""

    engines: tuple[EngineRun, ...]

    watts: float | None = None
    idle_watts: float | None = None
    """The whole module's power during the run, and just before it."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """A request to build and time one plan, or to time an existing engine again."""

    workload: Workload
    plan: Plan
    folder: Path
    """An empty folder on the board's own disk. The caller owns it and all that is put there."""

    seed: int = 0
    """A number that differs from job to job, for boards that draw random numbers."""

    engine: Path | None = None
    """The engine of an earlier measurement of this plan. If set, time it and build nothing.

    The caller then reads only the timing, the temperature and `throttled`.
    """

    load: Load | None = None
    """If set, also run the engine under this load, and fill in `Measurement.under_load`."""

    inputs: Path | None = None
    """If set, run the engine on these batches and not on the samples, and leave `outputs.npz`.

    The file is like that of the samples, except that an input may be 8-bit pixels. It then has the
    key `pixels/NAME` with a factor and an offset, and the engine takes `pixels * factor + offset`.
    """

    deployment: tuple[DeployedEngine, ...] = ()
    """If set, also load all these engines, run them together, and fill in `Measurement.joint_run`.

    The job's own engine is one of them. If they cannot all be loaded, the failure is `load-failed`.
    """

    arrangement: Arrangement = "processes"

    loadable: bool = False
    """If set, also build the plan as a standalone DLA loadable, and leave `model.loadable`."""


@dataclass(frozen=True, kw_only=True)
class Timing:
    """The device time of one inference without the profiler, over `runs` inferences."""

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
    """A built engine's timing and real placement, which may differ from the plan."""

    timing: Timing
    placement: Mapping[str, Choice]
    """Where every node of the graph really runs."""

    subgraphs: tuple[tuple[str, ...], ...] = ()
    """The nodes of each DLA subgraph."""

    gpu_layers: int | None = None
    """The number of the engine's layers on the GPU, with reformats. If unset, the profile tells."""

    inferred: bool = False
    """Whether any node's device or precision had to be inferred, and was not read back."""

    profile: tuple[Row, ...] = ()
    """The engine's layers in the order of execution, or empty if it was not profiled.

    Profiling slows a run, so the rows add up to more than the latency.
    """

    build_s: float = 0.0
    clocks_locked: bool | None = None

    temperature_c: float | None = None
    """The board's highest temperature while the engine was timed."""

    throttled: bool = False
    """Whether the board lowered its clocks meanwhile. The search then lets it cool and retries."""

    pack_ms: float | None = None
    """The host's time to convert FP32 arrays to the input formats of the plan's `io`."""

    unpack_ms: float | None = None
    """The host's time to convert the outputs in the plan's `io` back to FP32 arrays."""

    under_load: UnderLoad | None = None
    joint_run: JointRun | None = None


FailureKind = Literal[
    "build-failed",
    "run-failed",
    "crashed",
    "timed-out",
    "out-of-memory",
    "not-finite",
    "load-failed",
]


@dataclass(frozen=True)
class Failure:
    """The outcome of a plan that gave no timing, on a board that still works."""

    kind: FailureKind
    message: str
    nodes: tuple[str, ...] = ()
    """The nodes that the builder blamed, if any."""


Outcome = Measurement | Failure

ENGINE_FILE = "model.engine"
LOADABLE_FILE = "model.loadable"
LOG_FILE = "build.log"
TIMING_CACHE_FILE = "timing.cache"
CALIBRATION_FILE = "calibration.cache"
OUTPUTS_FILE = "outputs.npz"
LAYERS_FILE = "layers.json"
"""The engine inspector's output."""

JOB_FILES = (
    ENGINE_FILE,
    LOG_FILE,
    TIMING_CACHE_FILE,
    CALIBRATION_FILE,
    OUTPUTS_FILE,
    LAYERS_FILE,
    LOADABLE_FILE,
)
"""The files of a job's folder that come back from a remote board. Others are discarded."""


class BoardGone(Outage):
    """A board's process or machine died, or stopped answering."""


class Board(Protocol):
    """A machine, real or simulated, that can build and time a plan.

    What is returned and what is raised:

    - A plan that cannot be built or run is a result: `measure` returns a `Failure`, and the search
      learns from it.
    - A fault of the board itself is an exception, preferably a `RunError`. The search drops the
      board and gives the plan to another, so that a lost board is never learned as a bad plan. Only
      a plan on which boards are lost three times counts as failed.
    - A model that no plan could build is an `InputError`, best raised by `probe`.

    Who owns a file:

    - Every path in a `Workload` or a `Job` is on the board's own disk, and belongs to the caller.
    - The board only reads the model, the samples and any engine that it is given.
    - The board leaves its results in `job.folder`. Once `measure` has returned, the caller may move
      or delete that folder and the job's engine, so the board must not rely on either again.

    What may be repeated or interrupted:

    - Calls come one at a time, though not always from the same thread.
    - Either method may be called again with the same workload or plan, on this board or on another,
      and the process may be killed during either.
    - A call that outlasts the workload's build timeout by more than a timing takes is abandoned,
      and further calls may come while it still runs. If the workload has a `max_build_s`, any
      change to the files in the job's folder counts as progress.

    A board may also have a `close()` method. It is called at the end, possibly during `measure`,
    which it should then cut short.
    """

    def probe(self, workload: Workload) -> Probe:
        """Return what this board is, and which of the model's nodes its DLA refuses."""
        ...

    def measure(self, job: Job) -> Outcome:
        """Build and time the job's plan, and return a `Measurement` or a `Failure`.

        Leave in `job.folder` those that exist of `model.engine`, `build.log`, `timing.cache` and
        `layers.json`. If the workload has samples, a new engine's outputs for them go in
        `outputs.npz`, under `NUMBER/NAME` like the samples. Without that file, the plan's accuracy
        is unchecked.
        """
        ...
