"""The checks that the rules in `dla/table.py` are written with.

A check takes a `NodeView` and returns the reason why the DLA refuses the node, or `None` if the
node passes. Most rules need no new code here, because `never`, `require` and `within` make their
checks. Write a function when the reason must quote the node's own values, as `lrn_window` does.
Then name it in a `Rule` in `dla/table.py`, and add a case to `tests/dla/test_rules.py`.
"""

import math
from collections.abc import Callable, Iterable

from dlasplit_spaces.dla.layer import NodeView, Shape

Check = Callable[[NodeView], str | None]

COMPARISONS = ("Equal", "Greater", "Less")

MOST_IN_A_DIMENSION = 8192

_MIB = 2**20
BANKS, _BANK_BYTES = 16, 32768
_ONNX_FLOAT, _ONNX_INT8, _ONNX_FLOAT16 = 1, 3, 10


def never(reason: str) -> Check:
    """Return a check that refuses every node. `{op}` in the reason stands for the operator."""
    return lambda layer: reason.format(op=layer.node.op)


def require(holds: Callable[[NodeView], bool], reason: str) -> Check:
    """Return a check that refuses a node unless `holds` is true. `{op}` works as in `never`."""
    return lambda layer: None if holds(layer) else reason.format(op=layer.node.op)


def within(
    what: str, values: Callable[[NodeView], Iterable[float]], least: int, most: int
) -> Check:
    """Return a check that all of a node's `values` lie from `least` to `most`, inclusive."""

    def check(layer: NodeView) -> str | None:
        for value in values(layer):
            if value > most:
                return f"{what} {value:.10g}, the limit is {most}"
            if value < least:
                return f"{what} {value:.10g}, the least is {least}"
        return None

    return check


def static_shapes(layer: NodeView) -> str | None:
    if any(tensor.shape is None for tensor in layer.tensors):
        return "a shape is unknown until run time, and the DLA needs static shapes"
    return None


def float_tensors(layer: NodeView) -> str | None:
    for tensor in layer.tensors:
        is_comparison_result = tensor.dtype == "bool" and layer.node.op in (*COMPARISONS, "Cast")
        if not tensor.is_float and tensor.dtype != "int8" and not is_comparison_result:
            return f"a tensor of {tensor.dtype}, and the DLA computes in FP16 and INT8 only"
    return None


def batches(layer: NodeView) -> list[int]:
    """Return the batch size of each tensor: the product of all dimensions before C, H and W."""
    return [math.prod(t.shape[: _batch_axes(t.shape)]) for t in layer.tensors if t.shape]


def dimensions(layer: NodeView) -> list[int]:
    """Return the sizes of all dimensions but the batch, for each of the node's tensors."""
    return [size for t in layer.tensors if t.shape for size in t.shape[_batch_axes(t.shape) :]]


def _batch_axes(shape: Shape) -> int:
    return max(len(shape) - 3, min(len(shape) - 1, 1))


def fits_memory(bytes_per_element: int) -> Check:
    """Return a check that the node's weights and tensors fit in one DLA subgraph."""

    def check(layer: NodeView) -> str | None:
        for what, elements, limit in (
            ("weights", layer.graph.weights(layer.node), 512),
            ("tensors", sum(tensor.size for tensor in layer.tensors), 1024),
        ):
            if (mib := elements * bytes_per_element // _MIB) >= limit:
                return f"{mib} MiB of {what}, and a subgraph must hold under {limit}"
        return None

    return check


def buffer_banks(layer: NodeView, channels: int, bytes_per_element: int) -> int:
    """Return how many banks of the convolution buffer a Conv of `channels` inputs needs.

    One kernel and the input rows under it must fit the buffer together.
    """
    pixel_bytes = channels * bytes_per_element
    weight_banks = math.ceil(pixel_bytes * math.prod(layer.kernel) / _BANK_BYTES)
    entries = math.ceil(math.ceil(pixel_bytes / 32) * layer.shape()[-1] / 4)
    rows = (layer.kernel[0] - 1) * layer.dilations[0] + 1
    return weight_banks + math.ceil(entries * rows / 256)


def fits_buffer(bytes_per_element: int) -> Check:
    """Return a check that a Conv fits the convolution buffer."""

    def check(layer: NodeView) -> str | None:
        if (banks := buffer_banks(layer, layer.shape()[1], bytes_per_element)) > BANKS:
            return f"{banks} banks of the convolution buffer, the limit is {BANKS}"
        return None

    return check


def two_dimensional(layer: NodeView) -> str | None:
    if len(layer.shape()) != 4 or len(layer.kernel) != 2:
        return f"a {len(layer.kernel)}-D window, and the DLA's are 2-D"
    return None


def four_dimensions(layer: NodeView) -> str | None:
    for shape in (layer.shape(), layer.result):
        if len(shape) != 4:
            return f"{len(shape)} dimensions, and the DLA's {layer.node.op} needs 4"
    return None


def keeps_batch(layer: NodeView) -> str | None:
    before, after = layer.shape()[0], layer.result[0]
    if before != after:
        return f"batch {before} becomes {after}, and the DLA cannot change it"
    if layer.node.op == "Transpose" and layer.integers("perm")[:1] != (0,):
        return "the batch axis moves, and the DLA cannot move it"
    return None


def constant_parameters(layer: NodeView) -> str | None:
    if all(map(layer.is_constant, range(1, len(layer.node.inputs)))):
        return None
    return f"the DLA's {layer.node.op} needs every input but the first to be constant"


def padding_below_kernel(layer: NodeView) -> str | None:
    for padding, kernel in zip(layer.padding, layer.kernel, strict=False):
        if padding >= kernel:
            return f"padding {padding}, the limit is {kernel - 1} for kernel {kernel}"
    return None


def deconvolution_window(layer: NodeView) -> str | None:
    for what, sizes in (("kernel", layer.kernel), ("stride", layer.strides)):
        short, long = min(sizes), max(sizes)
        if long > 32 and not (short == 1 and long in (64, 96, 128)):
            return f"{what} {_format_shape(sizes)}, the limit is 32 (or 1 by 64, 96 or 128)"
        if short == long >= 23:
            return f"{what} {_format_shape(sizes)}, the limit is 22 where it is square"
    return None


def broadcast(layer: NodeView) -> str | None:
    """Check that each operand holds a value for each element, for each channel, or for all."""
    result = layer.result
    for index in range(len(layer.node.inputs)):
        shape = (1,) * (len(result) - len(layer.shape(index))) + layer.shape(index)
        same_batch = shape[:1] == result[:1] or layer.is_constant(index)
        if not same_batch or (shape[1:] != result[1:] and math.prod(shape[2:]) != 1):
            return (
                f"{_format_shape(shape)} is broadcast to {_format_shape(result)}, "
                "and the DLA broadcasts only NxCx1x1 and Nx1x1x1"
            )
    return None


def clipped_relu(layer: NodeView) -> str | None:
    low, high = layer.setting("min", 1, -math.inf)[0], layer.setting("max", 2, math.inf)[0]
    if low != 0:
        return f"lower bound {low:g}, and the DLA clips from 0"
    if not 1 <= high <= 127 and high < 1e38:  # exporters write "no bound" as the largest float
        return f"upper bound {high:g}, and the DLA takes 1 to 127"
    return None


def cast_follows(layer: NodeView) -> bool:
    """Return whether a comparison's result is read only by Casts to a number."""
    readers = layer.graph.readers[layer.node.outputs[0]]
    return bool(readers) and all(casts_comparison(NodeView(layer.graph, node)) for node in readers)


def casts_comparison(layer: NodeView) -> bool:
    """Return whether the node casts a comparison's result to a number.

    A Cast to FP32 counts too: the builder lowers its precision, as it does everywhere else.
    """
    source = layer.graph.producer.get(layer.node.inputs[0])
    to_number = layer.integer("to", 0) in (_ONNX_FLOAT, _ONNX_FLOAT16, _ONNX_INT8)
    return layer.node.op == "Cast" and to_number and source is not None and source.op in COMPARISONS


def joins_channels(layer: NodeView) -> str | None:
    rank, axis = len(layer.result), layer.axis(default=1)
    if rank < 4 or axis != rank - 3:
        return f"axis {axis} of {rank}, and the DLA joins only the channels of NxCxHxW"
    return None


def resize_factors(layer: NodeView) -> str | None:
    mode = layer.text("mode", "nearest")
    most = 32 if mode == "nearest" else 4
    if layer.shape()[:2] != layer.result[:2]:
        return "the batch or the channels are resized, and the DLA resizes only H and W"
    for before, after in zip(layer.shape()[2:], layer.result[2:], strict=True):
        if after % before:
            return f"factor {after / before:.3g}, and the DLA needs a whole number"
        if after > most * before:
            return f"{mode} factor {after // before}, the limit is {most}"
    return None


def resize_method(*allowed: str) -> Check:
    """Return a check that a Resize uses one of the given methods.

    A method is written as `linear half_pixel`, or with its rounding: `nearest asymmetric floor`.
    """

    def check(layer: NodeView) -> str | None:
        old = layer.node.op == "Upsample" or layer.graph.opset < 11
        mode = layer.text("mode", "nearest")
        grid = layer.text("coordinate_transformation_mode", "asymmetric" if old else "half_pixel")
        rounding = layer.text("nearest_mode", "floor" if old else "round_prefer_floor")
        # `pytorch_half_pixel` differs only for a result one pixel wide.
        method = f"{mode} {grid.removeprefix('pytorch_')}"
        if mode == "nearest":
            method += f" {rounding}"
        return None if method in allowed else f"{method}, and the DLA has {' or '.join(allowed)}"

    return check


def softmax_axis(layer: NodeView) -> str | None:
    shape = layer.shape()
    flattens = layer.graph.opset < 13  # it then spans every axis from the one named
    axis = layer.axis(default=1 if flattens else -1)
    if axis == 0:
        return "Softmax over the batch axis, which the DLA cannot do"
    size = math.prod(shape[axis:]) if flattens else shape[axis]
    most = 8192 if size == math.prod(shape[1:]) else 1024
    return f"Softmax over {size} values, the limit is {most}" if size > most else None


def lrn_window(layer: NodeView) -> str | None:
    size = layer.integer("size", 0)
    return None if size in (3, 5, 7, 9) else f"window {size}, and the DLA takes 3, 5, 7 or 9"


def pads_with_zeros_or_wraps(layer: NodeView) -> bool:
    mode = layer.text("mode", "constant")
    return mode == "wrap" or (mode == "constant" and layer.setting("value", 2, 0) == (0,))


def _format_shape(sizes: Shape) -> str:
    return "x".join(map(str, sizes))
