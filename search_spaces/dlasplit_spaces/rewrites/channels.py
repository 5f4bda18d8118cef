"""Rewrites that split one convolution into several, each with some of its channels."""

import itertools

import numpy as np

from dlasplit_spaces.dla.checks import BANKS, buffer_banks
from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.rewrites.patch import Patch, View

_MOST_PARTS = 16


def conv_and_split(view: View, node: Node) -> Patch | None:
    """Replace a Conv and the Split behind it by one Conv for each part of the Split.

    Each part gets its own filters, and its own copy of the activation.
    """
    if not (conv := view.convolution(node)) or conv.groups != 1:
        return None
    between = view.activations_after(node)
    split = view.sole_reader([node, *between][-1].outputs[0])
    if not split or split.op != "Split" or view.layer(split).axis(default=0) != 1:
        return None
    sizes = [(view.graph.tensors[name].shape or (0, 0))[1] for name in split.outputs]
    if not all(sizes) or sum(sizes) != len(conv.weights):
        return None
    patch = Patch(view, [node, *between, split])
    for out, size, end in zip(split.outputs, sizes, itertools.accumulate(sizes), strict=True):
        own = slice(end - size, end)
        y = patch.conv(
            node.inputs[0],
            conv.weights[own],
            conv.bias[own],
            None if between else out,
            **conv.window,
        )
        patch.repeat(between, node.outputs[0], y, out)
    return patch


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
    if not (count := next(fits, 0)):
        return None
    patch, results = Patch(view, [node]), list[str]()
    for part in np.array_split(np.arange(units), count):
        first, end = int(part[0]), int(part[-1]) + 1
        x = patch.slice(node.inputs[0], {1: (first * width, end * width)})
        if conv.groups == 1:
            bias = None if results else conv.bias
            results.append(patch.conv(x, conv.weights[:, first:end], bias, **conv.window))
        else:
            own = slice(*(len(conv.weights) // units * unit for unit in (first, end)))
            results.append(
                patch.conv(x, conv.weights[own], conv.bias[own], group=end - first, **conv.window)
            )
    if conv.groups > 1:
        patch.op("Concat", *results, out=node.outputs[0], axis=1)
        return patch
    total = results[0]
    for result in results[1:]:
        total = patch.op(
            "Add", total, result, out=node.outputs[0] if result == results[-1] else None
        )
    return patch
