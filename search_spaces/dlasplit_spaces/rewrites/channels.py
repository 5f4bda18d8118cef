"""Rewrites that split one convolution into several, each with some of its channels."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dlasplit_spaces.dla.checks import BANKS, MOST_IN_A_DIMENSION, buffer_banks
from dlasplit_spaces.dla.known_build_failures import LARGE_MACS, is_large_convolution
from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.rewrites.patch import Convolution, Patch, View

_MOST_PARTS = 16


def conv_and_split(view: View, node: Node) -> Patch | None:
    """Replace a Conv and the Split behind it by one Conv for each part of the Split.

    Each part gets its own filters, with any BatchNormalization folded in, and its own activation.
    """
    if not (conv := view.convolution(node)) or conv.groups != 1:
        return None
    conv, nodes = _with_batch_norm(view, conv)
    between = view.activations_after(nodes[-1])
    split = view.sole_reader([*nodes, *between][-1].outputs[0])
    if not split or split.op != "Split" or view.layer(split).axis(default=0) != 1:
        return None
    sizes = [(view.graph.tensors[name].shape or (0, 0))[1] for name in split.outputs]
    if not all(sizes) or sum(sizes) != len(conv.weights):
        return None
    patch = Patch(view, [*nodes, *between, split])
    _by_filters(patch, conv, nodes[-1], between, sizes, split.outputs)
    return patch


def wide_conv(view: View, node: Node) -> Patch | None:
    """Split a Conv that writes or reads more channels than the DLA takes.

    Its outputs are written in parts and concatenated. A Conv that reads such a Concat becomes a sum
    over the parts, so a wide tensor between two of them is never formed.
    """
    if not (conv := view.convolution(node)) or conv.groups != 1:
        return None
    filters, channels = conv.weights.shape[:2]
    source = view.graph.producer.get(node.inputs[0])
    if channels > MOST_IN_A_DIMENSION and source and source.op == "Concat":
        if view.layer(source).axis(default=1) != 1 or len(source.inputs) == 1:
            return None
        patch = Patch(view, [node, source])
        widths = [view.layer(source).shape(index)[1] for index in range(len(source.inputs))]
        _add_sum_of_parts(patch, conv, source.inputs, widths)
        return patch
    if filters <= MOST_IN_A_DIMENSION:
        return None
    conv, nodes = _with_batch_norm(view, conv)
    between = view.activations_after(nodes[-1])
    sizes = list(map(len, np.array_split(conv.bias, math.ceil(filters / MOST_IN_A_DIMENSION))))
    patch = Patch(view, [*nodes, *between])
    parts = _by_filters(patch, conv, nodes[-1], between, sizes, [None] * len(sizes))
    patch.op("Concat", *parts, out=patch.old[-1].outputs[0], axis=1)
    return patch


def large_conv(view: View, node: Node) -> Patch | None:
    """Split a Conv that a build may refuse as too large into parts with fewer input channels."""
    conv = view.convolution(node)
    if not conv or not is_large_convolution(view.graph, node):
        return None
    units = conv.weights.shape[1] if conv.groups == 1 else conv.groups
    unit_macs = node.macs / view.layer(node).result[0] / units
    count = math.ceil(units / max(math.ceil(LARGE_MACS / unit_macs) - 1, 1))
    return _by_inputs(view, conv, count) if 1 < count <= _MOST_PARTS else None


def oversized_conv(view: View, node: Node) -> Patch | None:
    """Split a Conv that overflows the DLA's convolution buffer by its input channels.

    The parts are convolved separately, and then summed or, if they are whole groups, concatenated.
    """
    conv, layer = view.convolution(node), view.layer(node)
    if not conv or buffer_banks(layer, channels := layer.shape()[1], 1) <= BANKS:
        return None
    units = channels if conv.groups == 1 else conv.groups
    width = channels // units
    fits = (
        count
        for bytes_each in (2, 1)
        for count in range(2, min(units, _MOST_PARTS) + 1)
        if buffer_banks(layer, -(-units // count) * width, bytes_each) <= BANKS
    )
    return _by_inputs(view, conv, count) if (count := next(fits, 0)) else None


def _with_batch_norm(view: View, conv: Convolution) -> tuple[Convolution, list[Node]]:
    """Return a Conv with the BatchNormalization behind it folded in, and both nodes."""
    norm = view.sole_reader(conv.node.outputs[0])
    if not norm or norm.op != "BatchNormalization" or len(norm.outputs) > 1:
        return conv, [conv.node]
    if view.graph.activations(norm) != norm.inputs[:1]:
        return conv, [conv.node]
    scale, shift, mean, variance = (view.values(name).astype(float) for name in norm.inputs[1:])
    factor = scale / np.sqrt(variance + view.layer(norm).setting("epsilon", 9, 1e-5)[0])
    weights, bias = conv.weights * factor[:, None, None, None], (conv.bias - mean) * factor + shift
    return replace(conv, weights=weights, bias=bias), [conv.node, norm]


def _by_filters(
    patch: Patch,
    conv: Convolution,
    last: Node,
    between: Sequence[Node],
    sizes: Sequence[int],
    outs: Sequence[str | None],
) -> list[str]:
    """Add a Conv for each run of filters, with copies of the activations that follow `last`."""
    results = []
    for out, size, end in zip(outs, sizes, itertools.accumulate(sizes), strict=True):
        own, name = slice(end - size, end), None if between else out
        y = patch.conv(conv.node.inputs[0], conv.weights[own], conv.bias[own], name, **conv.window)
        patch.within[y] = last.outputs[0]
        results.append(patch.repeat(between, last.outputs[0], y, out))
    return results


def _by_inputs(view: View, conv: Convolution, count: int) -> Patch:
    """Convolve `count` parts of the input channels, and sum them or, if grouped, concatenate."""
    node, channels = conv.node, view.layer(conv.node).shape()[1]
    units = channels if conv.groups == 1 else conv.groups
    spans = [(int(part[0]), int(part[-1]) + 1) for part in np.array_split(np.arange(units), count)]
    patch, width = Patch(view, [node]), channels // units
    parts = [patch.slice(node.inputs[0], {1: (first * width, end * width)}) for first, end in spans]
    if conv.groups == 1:
        _add_sum_of_parts(patch, conv, parts, [end - first for first, end in spans])
        return patch
    results = []
    for x, (first, end) in zip(parts, spans, strict=True):
        own = slice(*(len(conv.weights) // units * unit for unit in (first, end)))
        results.append(
            patch.conv(x, conv.weights[own], conv.bias[own], group=end - first, **conv.window)
        )
    patch.op("Concat", *results, out=node.outputs[0], axis=1)
    return patch


def _add_sum_of_parts(
    patch: Patch, conv: Convolution, parts: Sequence[str], widths: Sequence[int]
) -> None:
    """Convolve each part of the input with its own weights, and sum the results."""
    weights = np.split(conv.weights, np.cumsum(widths)[:-1], axis=1)
    total = patch.conv(parts[0], weights[0], conv.bias, **conv.window)
    for number in range(1, len(parts)):
        result = patch.conv(parts[number], weights[number], None, **conv.window)
        out = conv.node.outputs[0] if number == len(parts) - 1 else None
        total = patch.op("Add", total, result, out=out)
