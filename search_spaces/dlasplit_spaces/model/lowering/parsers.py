"""What the ONNX parser of each TensorRT release rejects, or accepts and then computes wrongly.

The facts are from the source of onnx-tensorrt for 8.5, 8.6, 10.0 and 10.1, and from its changelog
for later releases.
"""

from collections.abc import Iterator
from typing import NamedTuple

import onnx_ir as ir

from dlasplit_spaces.dla.targets import Version
from dlasplit_spaces.model.operators import REDUCTIONS, first_opset, is_constant, is_standard

OLDEST_PARSER: Version = (8, 5)
COMMON_OPSET = 17
"""The newest opset that every supported parser reads."""

NEWEST_OPSET = 20
"""The newest opset that the parsers of JetPack 6 read."""

NEWEST_OPSET_SINCE: Version = (10, 0)

ADDED_OPERATORS: dict[str, Version] = {
    "IsInf": (8, 6),
    "LayerNormalization": (8, 6),
    "CastLike": (10, 0),
    "Gelu": (10, 0),
    "Hardmax": (10, 0),
    "Mish": (10, 0),
    "DeformConv": (10, 1),
    "STFT": (10, 5),
}
"""The operators that the oldest parser lacks, each with the first release that has it."""

_MISSING_OPERATORS = frozenset(
    {"AffineGrid", "Bernoulli", "BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor"}
    | {"BlackmanWindow", "CenterCropPad", "Col2Im", "Compress", "ConcatFromSequence", "DFT", "Det"}
    | {"HammingWindow", "HannWindow", "ImageDecoder", "MaxRoiPool", "MaxUnpool", "MelWeightMatrix"}
    | {"Multinomial", "NegativeLogLikelihoodLoss", "Optional", "OptionalGetElement"}
    | {"OptionalHasElement", "RegexFullMatch", "SequenceAt", "SequenceConstruct", "SequenceEmpty"}
    | {"SequenceErase", "SequenceInsert", "SequenceLength", "SequenceMap", "SplitToSequence"}
    | {"SoftmaxCrossEntropyLoss", "StringConcat", "StringNormalizer", "StringSplit"}
    | {"TfIdfVectorizer", "Unique"}
    # The parsers read the scale of opset 21 as that of opset 18, which ONNX has withdrawn.
    | {"GroupNormalization"}
)
_MISSING_COORDINATE_MODES = ("tf_crop_and_resize", "half_pixel_symmetric")


class Gap(NamedTuple):
    """Something that a node needs and that some parsers do not provide."""

    feature: str
    closed_in: Version | None = None
    """The first release that provides it, if any does."""


def gaps(node: ir.Node) -> Iterator[Gap]:
    """Yield what the oldest parser lacks for this node. An operator of a plugin has no gaps."""
    if not is_standard(node):
        return
    op, attributes = node.op_type, node.attributes
    if op in ADDED_OPERATORS:
        yield Gap("this operator", ADDED_OPERATORS[op])
    elif op in _MISSING_OPERATORS or first_opset(op) > NEWEST_OPSET:
        yield Gap("this operator")
    elif op in REDUCTIONS and not is_constant(node, 1):
        yield Gap("axes that are computed at run time")
    elif op == "Resize":
        yield from _resize_gaps(node)
    elif op == "Pad" and attributes.get_string("mode") == "wrap":
        yield Gap("padding that wraps around", (10, 0))
    elif op in ("MaxPool", "AveragePool", "LpPool"):
        if max(attributes.get_ints("dilations", (1,))) > 1:
            yield Gap("dilation in a pool")
        if any(value.uses() or value.is_graph_output() for value in node.outputs[1:]):
            yield Gap("the indices of the maxima")
    # The 8.x parsers ignore the following attributes without a warning.
    elif op in ("ScatterElements", "ScatterND"):
        if (reduction := attributes.get_string("reduction", "none")) != "none":
            yield Gap(f"the reduction {reduction!r}", (10, 0) if op == "ScatterElements" else None)
    elif op == "Shape" and (attributes.get_int("start") or "end" in attributes):
        yield Gap("a part of a shape", (10, 0))
    elif op in ("RNN", "GRU", "LSTM") and attributes.get_int("layout"):
        yield Gap("sequences with the batch axis first")


def _resize_gaps(node: ir.Node) -> Iterator[Gap]:
    mode = node.attributes.get_string("coordinate_transformation_mode")
    if mode in _MISSING_COORDINATE_MODES:
        yield Gap(f"the coordinate mode {mode!r}")
    if node.attributes.get_int("antialias"):
        yield Gap("antialiasing")
    if node.attributes.get_string("keep_aspect_ratio_policy", "stretch") != "stretch":
        yield Gap("keeping the aspect ratio")


def misreads_newest_opset(node: ir.Node) -> bool:
    """Return whether the parsers would misread this node in opset 20.

    That opset renamed GridSample's modes, and the parsers take an unknown mode for `nearest`.
    """
    return node.op_type == "GridSample" and node.attributes.get_string("mode") != "nearest"
