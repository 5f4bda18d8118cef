"""The DLA's limits, by operator, chip and TensorRT release.

To add a rule:

1. Add a `Rule` to the tuple below that fits its subject, such as `_WINDOWS`. It takes the
   operators, a check and, if there is one, the fix to suggest. `never`, `require` and `within` from
   `dla/checks.py` make most checks. `chip`, `since`, `before` and `precision` narrow it. A fix
   that changes the model's output goes through `inexact` from `dla/fixes.py`.
2. In `tests/dla/test_rules.py`, add a `Boundary` with the last layer that the DLA takes and the
   first that it refuses. A rule for one chip or release goes in `DIFFERENCES`, and an operator
   that no DLA runs in `NEVER`.
3. Add a model that breaks the rule to the cases of `dlasplit doctor`, in
   `dlasplit/doctor/cases.py`, so that a real board can confirm it. `tests/trt/test_doctor_rules.py`
   fails for a rule that has none.

For example, this rule refuses a Conv with a stride above 8:

    Rule(CONV, within("stride", lambda layer: layer.strides, 1, 8), "Stride in two layers.")

A node is refused by the first rule in `RULES` that it breaks, so a rule may rely on those above it.
An operator that no rule names is refused too, so add a newly supported one to `SUPPORTED`.
"""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from dlasplit_spaces.dla import checks, fixes
from dlasplit_spaces.dla.checks import COMPARISONS, Check, never, require, within
from dlasplit_spaces.dla.layer import NodeView
from dlasplit_spaces.dla.targets import WITHOUT_DLA, Chip, Target, Version
from dlasplit_spaces.plan import Precision


@dataclass(frozen=True)
class Rule:
    """One limit of the DLA: a check that every node with one of the operators `ops` must pass."""

    ops: tuple[str, ...]
    check: Check
    fix: str | Callable[[NodeView], str | None] | None = None
    """What the user can do about a refusal, or a function that says so for one layer."""

    _: KW_ONLY
    chip: Chip | None = None
    """The only chip that has this limit, or `None` if all do."""

    since: Version = (0, 0)
    """The first TensorRT release that has this limit."""

    before: Version = (99, 0)
    """The first TensorRT release that no longer has it."""

    precision: Precision | None = None
    """The only precision that has this limit, or `None` if FP16 and INT8 both do."""

    def applies(self, target: Target, precision: Precision | None) -> bool:
        return (
            self.chip in (None, target.chip)
            and self.since <= target.tensorrt < self.before
            and self.precision in (None, precision)
        )


CONV = ("Conv",)
DECONV = ("ConvTranspose",)
PRODUCTS = ("Gemm", "MatMul")
POOLS = ("MaxPool", "AveragePool")
ACTIVATIONS = ("Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "Tanh")
SCALE = ("BatchNormalization",)
DIV_AND_POW = ("Div", "Pow")
ELEMENTWISE = ("Add", "Sub", "Mul", "Max", "Min", "Sum", *DIV_AND_POW)
RESIZES = ("Resize", "Upsample")
SLICES = ("Slice", "Split", "Pad", "Tile")
SHUFFLES = ("Reshape", "Transpose")
MAXIMA = ("GlobalMaxPool", "ReduceMax")
TRIGONOMETRY = ("Sin", "Cos", "Atanh")

SUPPORTED = (
    *(*CONV, *DECONV, *PRODUCTS, *POOLS, *ACTIVATIONS, *SCALE, *ELEMENTWISE, *COMPARISONS),
    *(*RESIZES, *SLICES, *SHUFFLES, *MAXIMA, *TRIGONOMETRY),
    *("Abs", "Cast", "Concat", "LRN", "Softmax"),
)
"""The operators that at least one DLA runs, within the limits below."""

_NEAREST = "nearest asymmetric floor"

_MISSING_LAYERS = (
    Rule(
        ("GlobalAveragePool", "ReduceMean"),
        never("the DLA has no averaging reduction"),
        fixes.reduction_instead,
    ),
    Rule(
        ("ReduceSum", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare"),
        never("the DLA has no {op}: it reduces only to the maximum"),
        fixes.reduction_instead,
    ),
    Rule(
        ("HardSigmoid", "HardSwish"),
        never("the DLA has no {op} activation"),
        "Write it as a scale and shift, a Clip and, for HardSwish, a Mul.",
    ),
    Rule(
        ("Elu", "Selu", "Celu", "Softplus", "Softsign", "Gelu", "Mish", "ThresholdedRelu"),
        never("the DLA has no {op} activation"),
        fixes.OTHER_ACTIVATION,
    ),
    Rule(
        ("Exp", "Log", "Sqrt", "Erf", "Reciprocal", "Floor", "Ceil", "Round", "Sign", "Not", "Tan"),
        never("TensorRT does not offer {op} on the DLA"),
    ),
    Rule(("Neg",), never("TensorRT does not offer Neg on the DLA"), "Multiply by -1."),
    Rule(("Flatten", "Squeeze", "Unsqueeze"), never("the DLA has no {op}"), fixes.RANK_4),
    Rule(("DepthToSpace",), never("the DLA has no {op}"), "Use a ConvTranspose."),
    Rule(("SpaceToDepth",), never("the DLA has no {op}"), "Use a strided Conv."),
    Rule(("Expand",), never("Expand is a slice of stride 0, and the DLA's have stride 1")),
    Rule(("Identity", "Dropout"), never("{op} runs only on the GPU"), "Remove the node."),
    Rule(
        ("LayerNormalization", "InstanceNormalization", "GroupNormalization"),
        never("{op} runs only on the GPU"),
        fixes.inexact("Use BatchNormalization."),
    ),
    Rule(
        ("Gather", "GatherElements", "GatherND", "Where", "TopK", "ArgMax", "NonMaxSuppression"),
        never("{op} runs only on the GPU"),
    ),
    Rule(
        SUPPORTED,
        never("TensorRT 10.8 to 11.3 has no DLA support"),
        fixes.JETPACK_WITH_DLA,
        since=WITHOUT_DLA[0],
        before=WITHOUT_DLA[1],
    ),
    Rule(("Softmax",), never("Xavier's DLA has no Softmax"), chip="xavier"),
    Rule(
        ("Slice", "Split", *SHUFFLES),
        never("the DLA has no {op} before TensorRT 8.5"),
        "Use JetPack 5.1 or later.",
        before=(8, 5),
    ),
    Rule(
        (*MAXIMA, *TRIGONOMETRY, "Greater", "Less"),
        never("the DLA has no {op} before TensorRT 10"),
        fixes.NEWER,
        before=(10, 0),
    ),
    Rule(
        ("Pad", "Tile"),
        never("{op} is a slice out of bounds, which the DLA has from TensorRT 10.7"),
        "Pad in the convolution that follows, or repeat with a Concat.",
        before=(10, 7),
    ),
)

# NVIDIA lists Div and Pow by a number from TensorRT 10 on, but the only published build moved them
# to the GPU. That build was in FP16. Until a board shows one in INT8, the rules promise neither.
_DIVISION_AND_POWER = (
    Rule(
        DIV_AND_POW,
        never("TensorRT 8 does not offer {op} on the DLA"),
        fixes.multiplication_instead,
        before=(10, 0),
    ),
    Rule(
        DIV_AND_POW,
        require(
            lambda layer: layer.is_constant(1) and math.prod(layer.shape(1)) == 1,
            "the DLA has no {op} by anything but one constant number",
        ),
        fixes.multiplication_instead,
    ),
    Rule(
        DIV_AND_POW,
        never(
            "{op} by a number is reported to fall back to the GPU in FP16 on TensorRT 10.3, "
            "and whether it does in INT8 is unknown"
        ),
        fixes.multiplication_instead,
    ),
)

_TENSORS = (
    Rule(SUPPORTED, checks.static_shapes, fixes.FIXED_SHAPES),
    Rule(SUPPORTED, checks.float_tensors),
    Rule(SUPPORTED, within("batch", checks.batches, 1, 4096), fixes.SMALLER_BATCH),
    Rule(
        SUPPORTED,
        within("dimension", checks.dimensions, 1, checks.MOST_IN_A_DIMENSION),
        fixes.SPLIT_DIMENSION,
    ),
    Rule(
        (*ACTIVATIONS, *SCALE, *ELEMENTWISE),
        within("rank", lambda layer: [len(layer.result)], 0, 4),
        fixes.RANK_4,
    ),
    Rule((*SLICES, *SHUFFLES, *RESIZES), checks.four_dimensions, fixes.RANK_4),
    Rule((*SLICES, *SHUFFLES), checks.keeps_batch),
    Rule(
        (*CONV, *DECONV, *SCALE, *SLICES, *RESIZES, "Reshape", "PRelu", "Clip"),
        checks.constant_parameters,
    ),
)

_WINDOWS = (
    Rule((*CONV, *DECONV, *POOLS), checks.two_dimensional, fixes.RANK_4),
    Rule(CONV, within("kernel", lambda layer: layer.kernel, 1, 32), fixes.SMALLER_KERNELS),
    Rule(CONV, within("stride", lambda layer: layer.strides, 1, 8), "Stride in two layers."),
    Rule(CONV, within("dilation", lambda layer: layer.dilations, 1, 32)),
    Rule(CONV, within("padding", lambda layer: layer.padding, 0, 31)),
    Rule(CONV, checks.padding_below_kernel, fixes.inexact("Use less padding or dilation.")),
    Rule(CONV, checks.fits_buffer(1), fixes.SMALLER_LAYER),
    Rule(CONV, checks.fits_buffer(2), "Run it in INT8.", precision="fp16"),
    Rule(DECONV, checks.deconvolution_window),
    Rule(
        DECONV,
        within("padding", lambda layer: layer.padding, 0, 0),
        fixes.CROP_RESULT,
    ),
    Rule(
        DECONV,
        within("groups", lambda layer: [layer.groups], 1, 1),
        fixes.ONE_GROUP,
    ),
    Rule(DECONV, within("dilation", lambda layer: layer.dilations, 1, 1)),
    Rule(POOLS, within("kernel", lambda layer: layer.kernel, 1, 8), fixes.CHAIN_POOLS),
    Rule(POOLS, within("stride", lambda layer: layer.strides, 1, 16), fixes.CHAIN_POOLS),
    Rule(POOLS, within("padding", lambda layer: layer.padding, 0, 7)),
    Rule(POOLS, within("dilation", lambda layer: layer.dilations, 1, 1)),
    # Indices are int64, so `float_tensors` refuses a real model's pool before this rule does.
    Rule(POOLS, require(lambda layer: len(layer.node.outputs) == 1, "the DLA gives no indices")),
    Rule(
        ("AveragePool",),
        require(
            lambda layer: layer.integer("count_include_pad", 0) == 1 or not any(layer.padding),
            "Xavier's DLA averages only with the padding counted",
        ),
        fixes.inexact("Set count_include_pad=1."),
        chip="xavier",
    ),
)

_ARITHMETIC = (
    Rule(
        PRODUCTS,
        require(
            lambda layer: layer.is_constant(1) and math.prod(layer.shape(1)[:-2]) == 1,
            "the DLA multiplies only by one constant matrix, as a 1x1 convolution",
        ),
    ),
    Rule(("Clip",), checks.clipped_relu, "Scale and shift into that range, and back."),
    Rule((*ELEMENTWISE, *COMPARISONS), checks.broadcast, fixes.full_operand),
    Rule(COMPARISONS, require(checks.cast_follows, "the DLA's {op} needs a Cast right behind it")),
    Rule(COMPARISONS, never("the DLA compares only in INT8"), "Run it in INT8.", precision="fp16"),
    Rule(("Cast",), require(checks.casts_comparison, "the DLA casts only a comparison's result")),
    Rule(("Softmax",), checks.softmax_axis),
    Rule(("LRN",), checks.lrn_window),
)

_DATA_MOVEMENT = (
    Rule(("Concat",), checks.joins_channels, fixes.JOIN_CHANNELS),
    Rule(
        ("Concat",),
        require(lambda layer: len(layer.node.inputs) > 1, "the DLA joins two inputs or more"),
        "Remove the node.",
    ),
    Rule(RESIZES, checks.resize_method(_NEAREST), "Use JetPack 5.1 or later.", before=(8, 5)),
    Rule(
        RESIZES,
        checks.resize_method(
            _NEAREST,
            "nearest half_pixel round_prefer_floor",
            "nearest half_pixel round_prefer_ceil",
            "linear half_pixel",
        ),
        fixes.OTHER_RESIZE,
    ),
    Rule(
        RESIZES,
        checks.resize_factors,
        fixes.inexact("Enlarge in steps by whole factors, and shrink by pools."),
    ),
    Rule(
        ("Slice",),
        within("step", lambda layer: layer.setting("steps", 4, 1), 1, 1),
        "Use a strided Conv.",
    ),
    Rule(("Pad",), require(checks.pads_with_zeros_or_wraps, "the DLA pads with zeros or wraps")),
)

_MEMORY = (
    Rule(SUPPORTED, checks.fits_memory(1), fixes.SMALLER_LAYER),
    Rule(SUPPORTED, checks.fits_memory(2), "Run it in INT8.", precision="fp16"),
)

RULES = (
    *_MISSING_LAYERS,
    *_DIVISION_AND_POWER,
    *_TENSORS,
    *_WINDOWS,
    *_ARITHMETIC,
    *_DATA_MOVEMENT,
    *_MEMORY,
)

ALWAYS_FP16 = ("LRN", "Softmax")
"""The DLA runs these in FP16 even inside an INT8 subgraph."""
