"""Rewrites that replace a reduction, or a pool too large for the DLA, by layers that it has."""

import itertools
import math

import numpy as np

from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.rewrites.patch import Patch, View

_WINDOW = 8


def global_average(view: View, node: Node) -> Patch | None:
    """Replace a mean over H, W or both by a chain of AveragePools that the DLA can run.

    A side that no window divides is padded with zeros, and a Mul then corrects the mean.
    """
    if len(shape := view.layer(node).shape()) != 4 or not (mean := _mean(view, node)):
        return None
    nodes, axes = mean
    sides = [shape[axis] if axis in axes else 1 for axis in (2, 3)]
    steps = list(itertools.zip_longest(*map(_steps, sides), fillvalue=(1, 0))) or [((1, 0),) * 2]
    scale = math.prod(size for step in steps for size, _ in step) / math.prod(sides)
    patch, x, (out,) = Patch(view, nodes), node.inputs[0], nodes[-1].outputs
    keeps_rank = len(view.layer(nodes[-1]).result) == 4
    for number, ((rows, below), (columns, right)) in enumerate(steps, 1):
        is_last = number == len(steps) and scale == 1 and keeps_rank
        x = patch.op(
            "AveragePool",
            x,
            out=out if is_last else None,
            kernel_shape=[rows, columns],
            strides=[rows, columns],
            pads=[0, 0, below, right],
            count_include_pad=1,
        )
    if scale != 1:
        x = patch.op("Mul", x, patch.constant(scale), out=out if keeps_rank else None)
    if not keeps_rank:
        patch.op("Flatten", x, out=out)
    return patch


def channel_mean(view: View, node: Node) -> Patch | None:
    """Replace a mean or a sum over the channels by a 1x1 Conv. Other axes stay with the node."""
    layer = view.layer(node)
    if node.op not in ("ReduceMean", "ReduceSum") or len(shape := layer.shape()) != 4:
        return None
    axes, patch, (out,) = layer.reduced_axes, Patch(view, [node]), node.outputs
    if 1 not in axes or 0 in axes or shape[1] == 1 or not layer.is_constant(1):
        return None
    weights = np.full((1, shape[1], 1, 1), 1 / shape[1] if node.op == "ReduceMean" else 1.0)
    is_whole = axes == {1} and len(layer.result) == 4
    y = patch.conv(node.inputs[0], weights, None, out if is_whole else None)
    if axes != {1}:
        patch.op(node.op, y, *node.inputs[1:], out=out, **node.attributes)
    elif not is_whole:
        patch.op("Reshape", y, patch.constant(layer.result), out=out)
    return patch


def _mean(view: View, node: Node) -> tuple[list[Node], set[int]] | None:
    """Return the nodes that take a mean over H, W or both, and those axes."""
    layer = view.layer(node)
    is_whole = layer.kernel == layer.shape()[2:] and max(layer.kernel) > _WINDOW
    if node.op == "GlobalAveragePool" or (node.op == "AveragePool" and is_whole):
        return None if any(layer.pads) else ([node], {2, 3})
    if not (axes := _reduced(view, node)) or not axes <= {2, 3}:
        return None
    if len(layer.result) != 3:
        return [node], axes
    second = view.sole_reader(node.outputs[0])
    if second and _reduced(view, second) == {2} and len(view.layer(second).result) == 2:
        return [node, second], {2, 3}
    return None


def _reduced(view: View, node: Node) -> set[int]:
    """Return the axes of a mean, without that of a single channel which the result keeps."""
    layer = view.layer(node)
    has_one_channel = len(layer.result) == 4 and layer.shape()[1] == 1
    axes = layer.reduced_axes if node.op == "ReduceMean" else set()
    return axes - {1} if has_one_channel else axes


def _steps(size: int) -> list[tuple[int, int]]:
    """Return the window and the padding of each pool that reduces one axis to size 1."""
    steps = []
    while size > 1:
        window = min(range(_WINDOW, 1, -1), key=lambda window: -size % window / window)
        steps.append((window, -size % window))
        size = math.ceil(size / window)
    return steps


def large_maximum(view: View, node: Node) -> Patch | None:
    """Replace a large MaxPool of stride 1 by a chain of small ones that cover the same window."""
    layer = view.layer(node)
    if node.op != "MaxPool" or len(node.outputs) > 1 or len(layer.kernel) != 2:
        return None
    if max(layer.kernel) <= _WINDOW or {*layer.strides, *layer.dilations} != {1}:
        return None
    count = math.ceil((max(layer.kernel) - 1) / (_WINDOW - 1))
    extent, padding = [size - 1 for size in layer.kernel], list(layer.pads)
    patch, x = Patch(view, [node]), node.inputs[0]
    for left in range(count, 0, -1):
        step = [math.ceil(size / left) for size in extent]
        own = [min(pad, step[side % 2]) for side, pad in enumerate(padding)]
        out = node.outputs[0] if left == 1 else None
        x = patch.op("MaxPool", x, out=out, kernel_shape=[size + 1 for size in step], pads=own)
        extent = [a - b for a, b in zip(extent, step, strict=True)]
        padding = [a - b for a, b in zip(padding, own, strict=True)]
    return patch
