"""Models of one or two nodes that lie on either side of each DLA rule.

A case does not state its expected answer: the rule table gives that, for the board at hand. No
engine is built from a case, so large tensors cost nothing here, although large weights would.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from dlasplit_spaces.plan import Precision

_IMAGE = (1, 16, 16, 16)
_WIDE = (1, 4, 160, 160)
_OPSET = 16


@dataclass(frozen=True)
class Case:
    """A model to ask TensorRT about."""

    name: str
    model: onnx.ModelProto
    precision: Precision | None = None
    """`fp16` asks with INT8 forbidden. By default both are allowed, as in a search's probe."""


class _Input(NamedTuple):
    """An operand that is an input of the model. Any other operand is a constant."""

    shape: Sequence[int | str] = _IMAGE
    type: int = TensorProto.FLOAT


def rule_cases() -> list[Case]:
    """Return every rule case. No two have the same name."""
    groups = (
        _operators,
        _tensors,
        _convolutions,
        _deconvolutions,
        _pools,
        _arithmetic,
        _data_movement,
    )
    return [case for group in groups for case in group()]


def _case(
    op: str,
    detail: str = "",
    *operands: Any,
    outputs: int = 1,
    opset: int = _OPSET,
    precision: Precision | None = None,
    then_cast: bool = False,
    **attributes: Any,
) -> Case:
    """Return a case of one node. It reads a small image unless it starts with an `_Input`."""
    if not operands or not isinstance(operands[0], _Input):
        operands = (_Input(), *operands)
    names = ["" if operand is None else f"in{index}" for index, operand in enumerate(operands)]
    inputs, constants = [], []
    for name, operand in zip(names, operands, strict=True):
        if isinstance(operand, _Input):
            inputs.append(helper.make_tensor_value_info(name, operand.type, operand.shape))
        elif operand is not None:
            values = np.asarray(operand)
            values = values.astype(np.int64 if values.dtype.kind == "i" else np.float32)
            constants.append(numpy_helper.from_array(values, name))
    results = [f"out{index}" for index in range(outputs)]
    nodes = [helper.make_node(op, names, results, op, **attributes)]
    if then_cast:
        nodes.append(helper.make_node("Cast", results, ["cast"], "Cast", to=TensorProto.FLOAT))
    ends = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output]
    graph = helper.make_graph(nodes, "case", inputs, ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    return Case(f"{op} {detail}".strip(), model, precision)


def _weights(*shape: int) -> Any:
    """Return weights that are neither ones nor zeros, which a parser might optimize away."""
    return np.full(shape, 0.5, np.float32)


def _dimensions(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def _operators() -> Iterator[Case]:
    """Yield cases for the operators that the table takes or refuses whatever their settings."""
    for family in (
        "Relu LeakyRelu Sigmoid Tanh HardSigmoid HardSwish Elu Selu Celu Softplus Softsign",
        "ThresholdedRelu Abs Neg Exp Log Sqrt Erf Reciprocal Floor Ceil Round Sign",
        "Sin Cos Tan Atanh Identity Dropout Flatten GlobalAveragePool GlobalMaxPool",
    ):
        yield from map(_case, family.split())
    for kind in ("Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare"):
        yield _case(f"Reduce{kind}", axes=[2, 3])
    yield _case("ReduceSum", "", [2, 3])
    yield _case("Mish", opset=18)
    yield _case("Gelu", opset=20)
    yield _case("Not", "", _Input(type=TensorProto.BOOL))
    yield _case("Squeeze", "", [0])
    yield _case("Unsqueeze", "", [0])
    yield _case("DepthToSpace", blocksize=2)
    yield _case("SpaceToDepth", blocksize=2)
    yield _case("Expand", "", _Input((1, 16, 1, 1)), _IMAGE)
    yield _case("BatchNormalization", "", *[_weights(16)] * 4)
    yield _case("InstanceNormalization", "", _weights(16), _weights(16))
    yield _case("LayerNormalization", "", _weights(16), _weights(16), opset=17)
    yield _case("Gather", "", [0, 2], axis=1)
    yield _case("GatherElements", "", np.zeros((1, 2, 16, 16), np.int64), axis=1)
    yield _case("GatherND", "", [[0, 1]])
    yield _case("Where", "", _Input(type=TensorProto.BOOL), _Input(), _Input())
    yield _case("TopK", "", [2], outputs=2)
    yield _case("ArgMax", axis=1)
    yield _case("NonMaxSuppression", "", _Input((1, 8, 4)), _Input((1, 2, 8)), [4], [0.5])
    yield _case("GroupNormalization", "", _weights(16), _weights(16), num_groups=4, opset=21)
    yield _case("Upsample", "", [1.0, 1, 2, 2], opset=9)


def _tensors() -> Iterator[Case]:
    """Yield cases for the limits on any tensor's type, shape and size."""
    yield _case("Relu", "with a dynamic height", _Input((1, 16, "height", 16)))
    yield _case("Add", "of integers", *[_Input(type=TensorProto.INT32)] * 2)
    for shape in (
        *((batch, 1, 2, 2) for batch in (4096, 4097)),
        *((1, channels, 2, 2) for channels in (8192, 8193)),
        *((1, 1, 2, width) for width in (8192, 8193)),
        (1, 16, 16),
        (1, 2, 4, 4, 4),
    ):
        yield _case("Relu", f"on {_dimensions(shape)}", _Input(shape))
    for channels in (7, 8):
        shape = (1, channels, 8192, 8192)
        yield _case("Relu", f"on {_dimensions(shape)}", _Input(shape))
    for channels in (3, 4):
        shape = (1, channels, 8192, 8192)
        yield _case("Relu", f"on {_dimensions(shape)} in FP16", _Input(shape), precision="fp16")
    yield _case("PRelu", "with a constant slope", _weights(16, 1, 1))
    yield _case("PRelu", "with a computed slope", _Input(), _Input((1, 16, 1, 1)))


def _convolutions() -> Iterator[Case]:
    def conv(detail: str, kernel: Sequence[int] = (3, 3), **attributes: Any) -> Case:
        weights = _weights(4, 4, *kernel)
        return _case("Conv", detail, _Input(_WIDE), weights, kernel_shape=kernel, **attributes)

    for size in (32, 33):
        yield conv(f"with kernel 1x{size}", (1, size))
        yield conv(f"with dilation 1x{size}", dilations=[1, size])
    for stride in (8, 9):
        yield conv(f"with stride {stride}", strides=[stride] * 2)
    for padding in (31, 32):
        yield conv(f"with kernel 1x32 and padding {padding}", (1, 32), pads=[0, padding] * 2)
    for padding in (2, 3):
        yield conv(f"with kernel 3 and padding {padding}", pads=[padding] * 4)
    yield _case("Conv", "in 3-D", _Input((1, 4, 8, 8, 8)), _weights(4, 4, 3, 3, 3))
    yield _case("Conv", "in 16 groups", _weights(16, 1, 3, 3), group=16)
    weights = _weights(1, 512, 3, 3)
    for width in (320, 321):
        yield _case("Conv", f"of 512 channels, {width} wide", _Input((1, 512, 4, width)), weights)
    for width in (160, 161):
        detail, source = f"of 512 channels, {width} wide, in FP16", _Input((1, 512, 4, width))
        yield _case("Conv", detail, source, weights, precision="fp16")


def _deconvolutions() -> Iterator[Case]:
    def deconv(detail: str, kernel: Sequence[int] = (3, 3), group: int = 1, **others: Any) -> Case:
        operands = _Input((1, 4, 8, 8)), _weights(4, 4 // group, *kernel)
        return _case("ConvTranspose", detail, *operands, kernel_shape=kernel, group=group, **others)

    for sizes in ((22, 22), (23, 23), (1, 32), (1, 33), (1, 64)):
        yield deconv(f"with kernel {_dimensions(sizes)}", sizes)
        yield deconv(f"with stride {_dimensions(sizes)}", strides=sizes)
    yield deconv("with padding 1", pads=[1] * 4)
    yield deconv("in 2 groups", group=2)
    yield deconv("with dilation 2", dilations=[2, 2])


def _pools() -> Iterator[Case]:
    for op in ("MaxPool", "AveragePool"):
        for size in (8, 9):
            yield _case(op, f"with kernel {size}", kernel_shape=[size] * 2)
    source = _Input(_WIDE)
    for size in (16, 17):
        yield _case(
            "MaxPool", f"with stride {size}", source, kernel_shape=[2, 2], strides=[size] * 2
        )
    for size in (7, 8):
        yield _case("MaxPool", f"with padding {size}", kernel_shape=[8, 8], pads=[size] * 4)
    yield _case("MaxPool", "with dilation 2", kernel_shape=[2, 2], dilations=[2, 2])
    yield _case("MaxPool", "with indices", kernel_shape=[2, 2], outputs=2)
    for counted in (0, 1):
        window: dict[str, Any] = {"kernel_shape": [3, 3], "pads": [1] * 4}
        detail = f"with count_include_pad={counted}"
        yield _case("AveragePool", detail, count_include_pad=counted, **window)


def _arithmetic() -> Iterator[Case]:
    yield _case("Gemm", "by a constant", _Input((1, 16)), _weights(8, 16), _weights(8), transB=1)
    yield _case("MatMul", "by a constant", _Input((1, 16)), _weights(16, 8))
    yield _case("MatMul", "of two tensors", _Input(), _Input())
    for low, high in ((0, 1), (0, 0.5), (0, 127), (0, 128), (-1, 6)):
        yield _case("Clip", f"from {low} to {high}", float(low), float(high))
    for op in ("Add", "Sub", "Mul", "Max", "Min", "Sum", "Div", "Pow"):
        yield _case(op, "of two tensors", _Input(), _Input())
    for shape in ((1, 16, 1, 1), (1, 1, 1, 1), (1, 1, 16, 16)):
        yield _case("Mul", f"by a tensor of {_dimensions(shape)}", _Input(), _Input(shape))
    for op in ("Add", "Sub", "Mul", "Div"):
        yield _case(op, "with a constant for each channel", _weights(1, 16, 1, 1))
    for op in ("Div", "Pow"):
        yield _case(op, "by a number", 2.0)
        yield _case(op, "by a number, in FP16", 2.0, precision="fp16")
    pair = _Input(), _Input()
    for op in ("Equal", "Greater", "Less"):
        yield _case(op, "with a Cast", *pair, then_cast=True)
    yield _case("Equal", "with a Cast, in FP16", *pair, then_cast=True, precision="fp16")
    yield _case("Equal", "without a Cast", *pair)
    yield _case("Cast", "to FP16", to=TensorProto.FLOAT16)
    for shape in ((1, 1024, 2, 2), (1, 1025, 2, 2), (1, 8192, 1, 1)):
        yield _case("Softmax", f"over the channels of {_dimensions(shape)}", _Input(shape), axis=1)
    yield _case("Softmax", "over the batch", _Input((2, 16, 4, 4)), axis=0)
    for size in (1, 3, 9, 11):
        yield _case("LRN", f"with window {size}", size=size)


def _data_movement() -> Iterator[Case]:
    """Yield cases for the operators that only rearrange or repeat values."""

    def resize(mode: str, grid: str, factor: float, rounding: str = "floor") -> Case:
        method = f"{mode} {grid} {rounding}" if mode == "nearest" else f"{mode} {grid}"
        scales = [1.0, 1.0, factor, factor]
        named: dict[str, Any] = {"coordinate_transformation_mode": grid, "nearest_mode": rounding}
        return _case("Resize", f"{method} by {factor:g}", None, scales, mode=mode, **named)

    for axis in (1, 2):
        yield _case("Concat", f"on axis {axis}", _Input(), _Input(), axis=axis)
    yield _case("Concat", "of one tensor", axis=1)
    for factor in (0.5, 1.5, 32, 33):
        yield resize("nearest", "asymmetric", factor)
    for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor"):
        yield resize("nearest", "half_pixel", 2, rounding)
    for factor in (4, 5):
        yield resize("linear", "half_pixel", factor)
    yield resize("linear", "align_corners", 2)
    for step in (1, 2):
        yield _case("Slice", f"with step {step}", [0], [8], [1], [step])
    yield _case("Slice", "of the batch", _Input((2, 16, 4, 4)), [0], [1], [0])
    yield _case("Split", "of the channels", [8, 8], axis=1, outputs=2)
    for shape in ((1, 32, 8, 16), (1, 16, 256), (2, 8, 16, 16)):
        yield _case("Reshape", f"to {_dimensions(shape)}", shape)
    yield _case("Transpose", "to NHWC", perm=[0, 2, 3, 1])
    yield _case("Transpose", "of the batch", _Input((2, 2, 4, 4)), perm=[1, 0, 2, 3])
    for mode in ("constant", "reflect"):
        yield _case("Pad", f"in {mode} mode", [0, 0, 1, 1] * 2, mode=mode)
    yield _case("Tile", "", [1, 2, 1, 1])
