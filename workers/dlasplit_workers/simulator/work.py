"""The work in a fused run or a conversion, counted with the padding that the hardware adds."""

import hashlib
import math
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

from dlasplit_spaces.dla.layer import NodeView
from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.graph.fusion import SHUFFLES
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.plan import BYTES_PER_ELEMENT, Choice, Precision
from dlasplit_workers.simulator.roofline import DlaLayer, Free, Kernel, Transfer, Work

Run = tuple[Node, ...]
"""Consecutive nodes that the builder fuses into one layer."""

SHAPE_FACTOR_SPREAD = 0.15
"""The standard deviation of the logarithm of a shape's own slowdown."""

ODD_GROUP_SLOWDOWN = 8
"""How much slower GPU groups are from TensorRT 8.6, if their width is no power of two."""


class MacArray(NamedTuple):
    """The channels that a multiply-accumulate array takes at once. Fewer leave part of it idle."""

    inputs: int
    outputs: int
    packs_images: bool = True
    """Whether a kernel's whole row of image pixels enters the array together."""


_GPU_ARRAYS = {"fp32": MacArray(4, 32), "fp16": MacArray(8, 32), "int8": MacArray(16, 32)}
_DLA_ARRAYS = {
    ("xavier", "fp16"): MacArray(64, 16),
    ("xavier", "int8"): MacArray(64, 32),
    ("orin", "fp16"): MacArray(32, 8, packs_images=False),
    ("orin", "int8"): MacArray(64, 32),
}
_PIXELS_AT_ONCE = 16
_IMAGE_CHANNELS = 4
_DLA_BLOCK_BYTES = 32
_LEAST_SPARSE_CHANNELS = 64

_VIEWS = SHUFFLES - {"Transpose"}
_DLA_OWN_PASS = frozenset({"Sigmoid", "Tanh", "Mul", "LRN", "MaxPool", "AveragePool"})
_DLA_ACROSS_LAYOUT = frozenset({"Reshape", "Transpose", "Softmax"})


def run_work(graph: Graph, target: Target, run: Run, choice: Choice) -> Work:
    """Return the work of a fused run on the device and in the precision of `choice`."""
    if _is_free(graph, run, choice):
        return Free()
    precision, width = choice.precision, BYTES_PER_ELEMENT[choice.precision]
    layers = [NodeView(graph, node) for node in run]
    weight_bytes = width * sum(map(graph.weights, run))
    border = _border_tensors(graph, run)
    shapes = [
        (layer.node.op, layer.shape(), layer.kernel, layer.groups, layer.result) for layer in layers
    ]
    shape_factor = _shape_factor(target.chip, str(choice), shapes)
    if choice.device == "gpu":
        macs = sum(
            _padded_macs(layer, _GPU_ARRAYS[precision]) * _group_slowdown(layer, target)
            for layer in layers
        )
        tensor_bytes = width * sum(graph.tensors[name].size for name in border)
        return Kernel(precision, macs, tensor_bytes + weight_bytes, shape_factor)
    return DlaLayer(
        precision=precision,
        macs=sum(_padded_macs(layer, _DLA_ARRAYS[target.chip, precision]) for layer in layers),
        tensor_bytes=sum(_dla_bytes(graph, name, precision) for name in border),
        weight_bytes=weight_bytes,
        pointwise_bytes=sum(
            _dla_bytes(graph, name, precision)
            for node in run
            if node.op in _DLA_OWN_PASS
            for name in graph.activations(node)
        ),
        shuffled=sum(
            math.prod(layer.result) for layer in layers if layer.node.op in _DLA_ACROSS_LAYOUT
        ),
        shape_factor=shape_factor,
    )


def conversion_work(graph: Graph, target: Target, name: str, old: Choice, new: Choice) -> Work:
    """Return the work for a node with the choice `new` to read a tensor written with `old`."""
    tensor = graph.tensors[name]
    if old == new or (old.device == new.device and not tensor.is_float):
        return Free()
    moved = sum(
        _dla_bytes(graph, name, precision)
        if device == "dla"
        else tensor.size * BYTES_PER_ELEMENT[precision]
        for device, precision in (old, new)
    )
    shape_factor = _shape_factor(target.chip, str(old), str(new), tensor.shape)
    if old.device != new.device:
        return Transfer(moved, shape_factor)
    if new.device == "gpu":
        return Kernel(new.precision, 0, moved, shape_factor)
    return DlaLayer(precision=new.precision, tensor_bytes=moved, shape_factor=shape_factor)


def with_sparse_weights(graph: Graph, run: Run, work: Work) -> Work:
    """Return the work with half of its arithmetic. The DLA gains only above 64 input channels."""
    is_wide = NodeView(graph, run[0]).shape(1)[1] > _LEAST_SPARSE_CHANNELS
    if isinstance(work, Kernel) or (isinstance(work, DlaLayer) and is_wide):
        return replace(work, macs=work.macs // 2)
    return work


def _is_free(graph: Graph, run: Run, choice: Choice) -> bool:
    if run[0].op == "Concat":  # along the channels, the producers write straight into the result
        return NodeView(graph, run[0]).axis(default=1) == 1
    return choice.device == "gpu" and all(node.op in _VIEWS for node in run)


def _border_tensors(graph: Graph, run: Run) -> set[str]:
    """Return the tensors that a run reads from memory or leaves there."""
    read = {name for node in run for name in graph.activations(node)}
    written = {name for node in run for name in node.outputs}
    return read ^ written


def _padded_macs(layer: NodeView, array: MacArray) -> int:
    """Return a layer's multiply-accumulates, with its channels and pixels padded to the array."""
    node, weights = layer.node, layer.shape(1)
    if not node.macs:
        return 0
    window = math.prod(layer.kernel) if node.op.startswith("Conv") else 1
    if node.op == "Conv":
        outputs, inputs = weights[:2]
    elif node.op == "ConvTranspose":
        inputs, outputs = weights[0] // layer.groups, weights[1] * layer.groups
    else:
        inputs, outputs = node.macs // math.prod(layer.result), (1, *layer.result)[-1]
    pixels = node.macs // (inputs * outputs * window)
    if window > 1 and array.packs_images and inputs * layer.groups <= _IMAGE_CHANNELS:
        inputs, window = _IMAGE_CHANNELS * layer.kernel[-1], window // layer.kernel[-1]
    channels = _round_up(inputs, array.inputs) * _round_up(outputs, array.outputs)
    return channels * window * _round_up(pixels, _PIXELS_AT_ONCE)


def _group_slowdown(layer: NodeView, target: Target) -> int:
    grouped = layer.node.op == "Conv" and layer.node.macs and layer.groups > 1
    if grouped and target.tensorrt >= (8, 6) and layer.shape(1)[1].bit_count() != 1:
        return ODD_GROUP_SLOWDOWN
    return 1


def _dla_bytes(graph: Graph, name: str, precision: Precision) -> int:
    """Return a tensor's size on the DLA, which stores channels in blocks of 32 bytes.

    An input image is stored as four channels.
    """
    tensor, width = graph.tensors[name], BYTES_PER_ELEMENT[precision]
    if not tensor.shape or not tensor.size or len(tensor.shape) < 4:
        return tensor.size * width
    channels = tensor.shape[-3]
    is_image = name in graph.inputs and channels <= _IMAGE_CHANNELS
    block = _IMAGE_CHANNELS * width if is_image else _DLA_BLOCK_BYTES
    return tensor.size // channels * _round_up(channels * width, block)


def _shape_factor(*key: object) -> float:
    """Return a log-normal factor that is the same for the same key, in every process."""
    digest = hashlib.blake2b(repr(key).encode(), digest_size=4).digest()
    uniform = (int.from_bytes(digest, "big") + 0.5) / 2**32
    return math.exp(NormalDist(sigma=SHAPE_FACTOR_SPREAD).inv_cdf(uniform))


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step
