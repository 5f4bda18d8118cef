"""Plans: where each ONNX node is asked to run, and how the engine is built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, Literal, NamedTuple

Device = Literal["gpu", "dla"]
Precision = Literal["fp32", "fp16", "int8"]
TacticSource = Literal["cublas", "cublas_lt", "cudnn", "edge_mask_convolutions", "jit_convolutions"]
Typing = Literal["weak", "strong"]
"""How a TensorRT takes precisions: as requests to its builder, or from the model's own types."""

IoType = Literal["fp16", "int8"]
IoFormat = Literal["dla_hwc4", "chw32", "chw16", "dla_linear", "linear"]
"""The tensor formats, best first. The first ones need no reformat and are packed tightest."""

NATIVE_FORMATS: tuple[IoFormat, ...] = ("dla_hwc4", "chw32", "chw16", "dla_linear")
"""The formats that the DLA reads and writes by itself."""

RewriteName = Literal[
    "normalization",
    "global-pool",
    "channel-mean",
    "dense",
    "linear",
    "hard-activation",
    "division",
    "square",
    "max-pool",
    "focus",
    "conv-split",
    "deconvolution",
    "oversized-conv",
    "wide-conv",
    "yolo-decode",
    "large-conv",
    "scale",
    "groups",
]
SPLIT_ONCE_REFUSED: RewriteName = "large-conv"
CUT_ENDS: Final = "cut-ends"
"""Among a variant's rewrites, this says that its ends are cut off and run on the host."""

GPU_REWRITES: tuple[RewriteName, ...] = ("groups",)
"""The rewrites that help the GPU. All other rewrites help the DLA."""

BYTES_PER_ELEMENT: Mapping[Precision, int] = {"fp32": 4, "fp16": 2, "int8": 1}


class Choice(NamedTuple):
    """A device and a precision. Its text form is `dla:int8`."""

    device: Device
    precision: Precision

    def __str__(self) -> str:
        return f"{self.device}:{self.precision}"


CHOICES = (
    Choice("gpu", "fp32"),
    Choice("gpu", "fp16"),
    Choice("gpu", "int8"),
    Choice("dla", "fp16"),
    Choice("dla", "int8"),
)
"""Every valid pair of a device and a precision. The DLA has no FP32."""

CHOICE_NAMED: Mapping[str, Choice] = {str(choice): choice for choice in CHOICES}


@dataclass(frozen=True)
class Port:
    """An engine input or output in the type and format of its layers, so it needs no reformat."""

    tensor: str
    type: IoType
    format: IoFormat

    def __str__(self) -> str:
        return f"{self.type}:{self.format}"


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """Builder settings that hold for the whole engine. `None` keeps TensorRT's default."""

    tactic_sources: tuple[TacticSource, ...] | None = None
    workspace_mib: int | None = None
    optimization_level: int | None = None

    dla_sram_kib: int = 1024
    """The DLA's managed SRAM. It is always set, since TensorRT's default varies by release."""

    sparse_weights: bool = False

    adjust_for_dla: bool = False
    """Whether the parser of TensorRT 11 may rewrite layers so that the DLA takes them."""

    dla_only: bool = False
    """Whether the build may not fall back to the GPU, or reformat an input or an output there."""

    io: tuple[Port, ...] = ()
    """The bindings with a special type or format. The rest are linear, in the model's types."""


@dataclass(frozen=True, kw_only=True)
class Offers:
    """The build options that a board supports. A search tries no others."""

    io_formats: tuple[IoFormat, ...] = ()
    optimization_level: bool = False
    most_dla_sram_kib: int = 0
    sparse_weights: bool = False

    adjust_for_dla: tuple[bool, ...] = ()
    """The settings of that option, with the one under which the DLA takes more layers first."""


@dataclass(frozen=True)
class Plan:
    """A request to build an engine with each node on a given device, in a given precision.

    TensorRT may not follow the request. Only a measurement says where the nodes really ran.
    """

    layers: Mapping[str, Choice]
    """A choice for every node of the graph, by node name."""

    options: BuildOptions = field(default_factory=BuildOptions)

    automatic: bool = False
    """Whether TensorRT decides the details, as under `trtexec --useDLACore --allowGPUFallback`.

    All nodes then have the same choice, which is given to the builder as its default device and its
    lowest precision, with no request for any single layer. The baselines are such plans.
    """

    rewrites: tuple[str, ...] = ()
    """The rewrites that identify the plan's model variant. Empty for the user's own model."""

    @property
    def variant(self) -> str:
        """The name of the plan's variant."""
        return variant_name(self.rewrites, self.options)


def variant_name(rewrites: Sequence[str], options: BuildOptions) -> str:
    """Return the name by which a search's parameter selects a variant."""
    return "+".join([*rewrites, *(["dla-only"] if options.dla_only else [])]) or "none"


def has_dla(choices: Mapping[str, Choice]) -> bool:
    return any(choice.device == "dla" for choice in choices.values())
