"""The options of a search, each declared once as a field of `SearchOptions`.

The flags of `search` and `resume`, the service's requests, its client and its web form are all
generated from the tables at the end of this module.
"""

# ruff: noqa: RUF009  (`_option` returns a `dataclasses.field`, not a shared default)

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields, replace
from enum import Enum, auto
from typing import Any, Literal, get_args, get_origin

from dlasplit import quantities
from dlasplit.disk import AnyPath
from dlasplit.figures import BUILT_IN_METRICS, Objective, Unit
from dlasplit.goal import LIMITS, Goal, Maximized, Minimized, metric_name, objective_name
from dlasplit.limits import Limit
from dlasplit.names import baselines_name, runtime_name, sampler_name
from dlasplit.study.settings import (
    DEFAULT_BUILDS_PER_MODEL,
    DEFAULT_TRIALS,
    Baselines,
    BoardSettings,
    Budget,
    SamplerName,
    SamplerSettings,
    check_baselines,
    check_fps,
    plugin_paths,
)
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.runtimes import IO_SUPPORT, Runtime, check_runtime
from dlasplit_workers.board import Arrangement, Board
from dlasplit_workers.specs import LOCAL, board_spec, spec_or_object


class HelpGroup(Enum):
    """A section of `dlasplit search --help`. The value is its title."""

    WHERE = "where"
    WHAT = "what"
    GOAL = "goal"
    LOAD = "the real load"
    HOW = "how"


class FileKind(Enum):
    """The kind of file that an option names. It decides what is uploaded to a service."""

    PLAIN = auto()
    """One file."""

    MODEL = auto()
    """An ONNX file, which is sent with its external weights."""

    SPACE = auto()
    """A space file, or the name of a preset, for which nothing is sent."""

    SAMPLES = auto()
    """Any number of samples, folders or lists of samples, and a calibration cache."""

    LABELS = auto()
    """One file, or a folder of files."""


@dataclass(frozen=True, kw_only=True)
class Option:
    """How one option appears on the command line, in the service's API and on its web form."""

    name: str
    """The field of `SearchOptions` or `Goal`, which is also the argument and the JSON key."""

    annotation: Any
    default: Any

    flag: str
    """The flag, such as `--trials`. It is empty for a positional argument."""

    group: HelpGroup | None
    help: str
    metavar: str | None = None

    read: Callable[[str], Any] | None = None
    """Turns the flag's text into a value. Plain numbers and plain text need no reader."""

    resume_help: str | None = None
    """The help of the same flag under `resume`, or `None` if `resume` cannot change the option."""

    file: FileKind | None = None
    """Set if the value names files that the search reads."""

    in_service: bool = True
    """Whether a request to the service may set the option. If not, the operator chooses it."""

    label: str = ""
    """The label on the web form. Every option that a request may set needs one."""

    hint: str | None = None
    """What the forms say under the field, where the help suits only the command line."""

    placeholder: str = ""
    """What an empty field of the web form shows."""

    def __post_init__(self) -> None:
        if self.in_service and not self.label:
            raise TypeError(f"The option {self.name} needs a label for the service's form.")

    @property
    def value_type(self) -> Any:
        """The annotation without its `| None`."""
        members = get_args(self.annotation)
        is_optional = len(members) == 2 and members[1] is type(None)
        return members[0] if is_optional else self.annotation

    @property
    def choices(self) -> tuple[str, ...]:
        """The names that the option allows, if its type is a `Literal`."""
        return get_args(self.value_type) if get_origin(self.value_type) is Literal else ()


def _option(default: Any, flag: str, group: HelpGroup | None, help: str, **details: Any) -> Any:
    """Declare a field of `SearchOptions`. The arguments are those of `Option`."""
    return field(default=default, metadata={"flag": flag, "group": group, "help": help, **details})


def is_scenario(path: AnyPath) -> bool:
    """Tell a scenario file from a model, by its name."""
    return str(path).lower().endswith((".yaml", ".yml"))


LABELS_NEED_SET = "--labels are those of a validation set. Name one with --validate."

_BOARD_SPECS = (
    "ssh://[USER@]HOST[:PORT] (once for each board), sim:agx-orin, sim:orin-nx, sim:agx-xavier, "
    "sim:xavier-nx, one with a version (sim:agx-orin@8.5), or package.module:factory"
)
_BOARDS_HELP = "run N boards under a private Ray"
_CLUSTER_HELP = "use the boards of the Ray cluster at HOST:PORT"


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """All that the user chooses for a new search, under the argument names of `dlasplit.search`.

    Creating one raises `InputError` for any value that can be seen to be wrong without opening a
    file or a board. The fields are in the order of `--help`.
    """

    model: AnyPath = _option(
        MISSING,
        "",
        None,
        "an ONNX file, or a scenario of several in a .yaml file",
        metavar="MODEL",
        file=FileKind.MODEL,
        label="ONNX model",
        hint="choose any weight files together with it, or a scenario with the files that it names",
    )

    board: str | Board = _option(
        LOCAL,
        "--board",
        HelpGroup.WHERE,
        f"local (default), {_BOARD_SPECS}",
        metavar="SPEC",
        read=board_spec,
        resume_help=f"local, {_BOARD_SPECS}",
        label="Board",
        hint="give local for real boards, a simulated one, or one that the operator has allowed",
    )
    boards: int | None = _option(
        None,
        "--boards",
        HelpGroup.WHERE,
        _BOARDS_HELP,
        metavar="N",
        resume_help=_BOARDS_HELP,
        label="Number of boards",
        hint="the most that this search takes, so that others get some",
    )
    cluster: str | None = _option(
        None,
        "--cluster",
        HelpGroup.WHERE,
        _CLUSTER_HELP,
        metavar="ADDRESS",
        resume_help=_CLUSTER_HELP,
        in_service=False,
    )
    module: str | None = _option(
        None,
        "--module",
        HelpGroup.WHERE,
        "only boards whose description has this, such as NX",
        metavar="TEXT",
        label="Module",
        placeholder="any",
    )
    dla_core: int = _option(
        0,
        "--dla-core",
        HelpGroup.WHERE,
        "the core to time on (default 0)",
        metavar="N",
        label="DLA core",
    )
    plugins: AnyPath | Sequence[AnyPath] | None = _option(
        None,
        "--plugin",
        HelpGroup.WHERE,
        "a TensorRT plugin library on the board's disk; give it once for each",
        metavar="FILE",
        in_service=False,
    )
    storage: str | None = _option(
        None,
        "--storage",
        HelpGroup.WHERE,
        "keep trials in PostgreSQL (default: SQLite in DIR)",
        metavar="URL",
        in_service=False,
    )
    build_timeout_s: float | None = _option(
        None,
        "--build-timeout",
        HelpGroup.WHERE,
        "stop any build after this long (default: only after 30m without progress, or 8h)",
        metavar="TIME",
        read=quantities.duration,
        resume_help="stop any build after this long; if that is longer than before, the baselines "
        "that timed out are built again",
        label="Build timeout",
    )

    space: AnyPath = _option(
        "default",
        "--space",
        HelpGroup.WHAT,
        "default (FP16 and INT8), fp16, int8, full (FP32 too), per-layer, placement (no "
        "rewrites), imagenet or yolo (default, with their images' preprocessing), or a YAML file",
        metavar="PRESET|FILE",
        file=FileKind.SPACE,
        label="Search space",
        hint="the default is FP16 and INT8, and full adds FP32; imagenet and yolo add the "
        "preprocessing that images need",
    )
    shapes: Mapping[str, Sequence[int]] | None = _option(
        None,
        "--shape",
        HelpGroup.WHAT,
        "fix a dynamic input, or replace a fixed size where the graph allows it; give it once "
        "for each input, without the name if the model has only one",
        metavar="[NAME=]1x3x640x640",
        read=quantities.shape,
        label="Input shapes",
        hint="for a dynamic model, or to replace a fixed size; one line for each input",
        placeholder="images=1x3x640x640",
    )
    calib: AnyPath | Sequence[AnyPath] | None = _option(
        None,
        "--calib",
        HelpGroup.WHAT,
        "allow INT8: images, .npy or .npz files, folders of them, a text file of their paths, "
        "or a TensorRT calibration cache",
        metavar="PATH...",
        file=FileKind.SAMPLES,
        label="Calibration samples",
        hint="these allow INT8: images, .npy or .npz files, or a TensorRT calibration cache",
    )
    validate: AnyPath | Sequence[AnyPath] | None = _option(
        None,
        "--validate",
        HelpGroup.WHAT,
        "run the finalists on this whole set, and measure --metric there: images, .npy or .npz "
        "files, folders of them, or a text file of their paths",
        metavar="PATH...",
        file=FileKind.SAMPLES,
        label="Validation set",
        hint="images, .npy or .npz files, on all of which the finalists' metric is measured",
    )
    labels: AnyPath | None = _option(
        None,
        "--labels",
        HelpGroup.WHAT,
        "that set's class folders, list of classes, COCO JSON, YOLO text files or masks "
        "(default: FP32's own answers)",
        metavar="PATH",
        file=FileKind.LABELS,
        label="Labels",
    )
    timing_only: bool = _option(
        False,
        "--timing-only",
        HelpGroup.WHAT,
        "allow INT8 with placeholder ranges; such engines give wrong outputs",
        label="Timing only",
    )
    runtime: Runtime | None = _option(
        None,
        "--for",
        HelpGroup.WHAT,
        f"also try the I/O types and formats that this can take: {', '.join(get_args(Runtime))}",
        metavar="RUNTIME",
        read=runtime_name,
        label="Runtime",
        hint="also try the I/O types and formats that it can take",
        placeholder="any",
    )

    dla_only: bool = _option(
        False,
        "--dla-only",
        HelpGroup.WHAT,
        "leave the GPU alone: no fallback, the DLA's own I/O formats, and any pre- and "
        "post-processing cut off to run on the host",
        label="DLA only",
    )

    goal: Goal = field(default_factory=Goal)
    """Each field of the goal is an option of its own: see `GOAL_OPTIONS`."""

    beside: AnyPath | None = _option(
        None,
        "--beside",
        HelpGroup.LOAD,
        "an ONNX file to run on the GPU at the same time",
        metavar="MODEL",
        file=FileKind.MODEL,
        label="Model beside it",
    )
    fps: float | None = _option(
        None,
        "--fps",
        HelpGroup.LOAD,
        "the frame rate, such as 30fps (default: flat out)",
        metavar="N",
        read=quantities.rate,
        label="Frame rate",
        placeholder="flat out",
    )
    arrangement: Arrangement | None = _option(
        None,
        "--arrangement",
        HelpGroup.LOAD,
        "whether a deployment's engines run as processes (default), or as threads of one",
        label="Arrangement",
        placeholder="default",
    )

    trials: int | None = _option(
        None,
        "--trials",
        HelpGroup.HOW,
        f"the most builds, baselines included (default {DEFAULT_TRIALS}; for a deployment, "
        f"{DEFAULT_BUILDS_PER_MODEL} for each model)",
        metavar="N",
        resume_help="the study's new total, baselines included",
        label="Trials",
        placeholder=str(DEFAULT_TRIALS),
    )
    time_s: float | None = _option(
        None,
        "--time",
        HelpGroup.HOW,
        "start no build after this long, such as 2h",
        metavar="TIME",
        read=quantities.duration,
        resume_help="search for this long from now",
        label="Time to search",
    )
    baselines: Baselines = _option(
        "all",
        "--baselines",
        HelpGroup.HOW,
        "build all baselines (default), or only those needed: skip any that can neither win nor "
        "teach, such as Orin's FP16 fallback once INT8 is accurate enough",
        read=baselines_name,
        resume_help="with all, the baselines that were skipped are built, within the budget",
        label="Baselines",
    )
    sampler: SamplerName = _option(
        "guided",
        "--sampler",
        HelpGroup.HOW,
        "what proposes the plans (default guided)",
        read=sampler_name,
        label="Sampler",
    )
    seed: int = _option(
        0,
        "--seed",
        HelpGroup.HOW,
        "for the sampler's random numbers (default 0)",
        metavar="N",
        label="Seed",
    )
    front: bool = _option(
        False,
        "--front",
        HelpGroup.HOW,
        "also spread builds along the trade-off between latency and GPU time",
        label="Pareto front",
    )
    start_from: AnyPath | None = _option(
        None,
        "--start-from",
        HelpGroup.HOW,
        "first measure a study's best plans again, or a plan in any file that `measure` takes",
        metavar="DIR|FILE",
        label="Start from",
        hint="the name of a study whose best plans are measured first",
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "sampler", sampler_name(self.sampler))
        object.__setattr__(self, "runtime", self.runtime and runtime_name(self.runtime))
        object.__setattr__(self, "baselines", baselines_name(self.baselines))
        # Each of these records checks its own fields as it is created.
        _ = self.board_settings, self.budget, self.sampler_settings
        check_runtime(self.runtime)
        if self.goal.max_gpu_layers:
            raise InputError(
                "A search can aim for no GPU layers, but not for a few. Give --dla-only, or give "
                "--max-gpu-layers to `export`."
            )
        check_baselines(self.baselines)
        check_fps(self.fps)
        if self.labels and not self.validate:
            raise InputError(LABELS_NEED_SET)
        if self.arrangement not in (None, *get_args(Arrangement)):
            raise InputError(f"{self.arrangement!r} is no arrangement. Give processes or threads.")
        if self.arrangement and not self.is_for_deployment:
            raise InputError(
                "--arrangement is for a scenario, --maximize throughput or --minimize energy. "
                "Leave it out."
            )
        is_half_given = bool(self.goal.metric) == (self.goal.max_metric_drop is None)
        if is_half_given and not (self.validate or self.has_scenario):
            raise InputError(
                "--metric and --max-metric-drop go together. Give both or neither, or give "
                "--validate, with which either is enough."
            )

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> "SearchOptions":
        """Pick the options out of a function's arguments. `None` stands for the default."""
        names = [row.name for row in fields(cls) if arguments.get(row.name) is not None]
        return cls(**{name: arguments[name] for name in names})

    @property
    def is_dla_only(self) -> bool:
        """Whether the flag, the goal or the runtime asks for an engine without the GPU."""
        is_needed = bool(self.runtime and IO_SUPPORT[self.runtime].needs_dla_only)
        return self.dla_only or self.goal.is_dla_only or is_needed

    @property
    def has_scenario(self) -> bool:
        return is_scenario(self.model)

    @property
    def is_for_deployment(self) -> bool:
        """Whether the search is for engines that run together, and not for one engine."""
        return self.has_scenario or self.goal.needs_deployment

    @property
    def board_settings(self) -> BoardSettings:
        spec, _ = spec_or_object(self.board, self.boards, self.cluster)
        return BoardSettings(
            board=spec,
            boards=self.boards,
            cluster=self.cluster,
            module=self.module,
            dla_core=self.dla_core,
            plugins=plugin_paths(self.plugins),
        ).with_build_timeout(self.build_timeout_s)

    @property
    def own_board(self) -> Board | None:
        """The board object that the caller passed in place of a spec, if any."""
        return None if isinstance(self.board, str) else self.board

    @property
    def budget(self) -> Budget:
        if self.trials is None and self.time_s is None:
            return Budget(
                trials=DEFAULT_BUILDS_PER_MODEL if self.is_for_deployment else DEFAULT_TRIALS
            )
        return Budget(trials=self.trials, time_s=self.time_s)

    @property
    def sampler_settings(self) -> SamplerSettings:
        return SamplerSettings(sampler=self.sampler, seed=self.seed, front=self.front)


_LIMIT_INPUTS: Mapping[Unit, tuple[str, Callable[[str], float], str]] = {
    Unit.MILLISECONDS: ("MS", quantities.milliseconds, "Most {}, ms"),
    Unit.SHARE: ("F", quantities.fraction, "Least {}"),
    Unit.COUNT: ("N", int, "Most {}"),
    Unit.RELATIVE_ERROR: ("F|none", quantities.fraction_or_none, "Most {}"),
    Unit.SCORE: ("F", quantities.fraction, "Most {}"),
}
"""For a limit in each unit: the flag's metavar, its reader, and the pattern of the form's label."""


def _limit_details(limit: Limit) -> dict[str, Any]:
    metavar, read, label = _LIMIT_INPUTS[limit.figure.unit]
    return {
        "flag": limit.flag,
        "help": limit.help,
        "metavar": metavar,
        "read": read,
        "label": label.format(limit.figure.label),
    }


_GOAL_DETAILS: Mapping[str, Mapping[str, Any]] = {
    "minimize": {
        "flag": "--minimize",
        "help": "the objective (default latency)",
        "read": objective_name,
        "label": "Minimize",
        "annotation": Objective,
    },
    "metric": {
        "flag": "--metric",
        "help": f"the measure of accuracy: {', '.join(BUILT_IN_METRICS)}, or your MODULE:NAME",
        "metavar": "NAME",
        "read": metric_name,
        "label": "Metric",
        "hint": f"give {', '.join(BUILT_IN_METRICS)}, or one that the operator has allowed",
    },
    **{limit.name: _limit_details(limit) for limit in LIMITS},
}


def _option_of(row: Field[Any], **details: Any) -> Option:
    return Option(name=row.name, default=row.default, **{"annotation": row.type, **details})


OPTIONS: Mapping[str, Option] = {
    row.name: _option_of(row, **row.metadata) for row in fields(SearchOptions) if row.metadata
}
"""Every option of a search except the goal, by name."""

GOAL_OPTIONS: Mapping[str, Option] = {
    row.name: _option_of(row, group=HelpGroup.GOAL, **_GOAL_DETAILS[row.name])
    for row in fields(Goal)
    if row.name in _GOAL_DETAILS
}
"""The objective, the metric and every limit by which one engine can be picked, by name."""

SEARCH_GOAL_OPTIONS: Mapping[str, Option] = {
    **{name: option for name, option in GOAL_OPTIONS.items() if name != "max_gpu_layers"},
    "minimize": replace(
        GOAL_OPTIONS["minimize"],
        annotation=Minimized,
        help="the objective (default latency, and gpu-time for a scenario)",
    ),
    "maximize": Option(
        name="maximize",
        annotation=Maximized | None,
        default=None,
        flag="--maximize",
        group=HelpGroup.GOAL,
        help="search for the most images a second, from the GPU and both DLA cores together",
        read=objective_name,
        label="Maximize",
        placeholder="nothing",
    ),
}
"""The same for a new search, which may have a deployment's objective, and has `--dla-only`."""

RESUME_OPTIONS: Mapping[str, Option] = {
    name: option for name, option in OPTIONS.items() if option.resume_help
}
"""The options that `resume` can change, by name."""
