"""A rewrite that widens the groups of a grouped convolution to a power of two."""

import numpy as np

from dlasplit_spaces.dla.known_build_failures import odd_group_width
from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.rewrites.patch import Array, Patch, View


def odd_groups(view: View, node: Node) -> Patch | None:
    """Pad each group of a grouped Conv with channels of zeros, up to a power of two.

    The match starts at the plain Conv before it, which makes the new channels. The plain Conv after
    it ignores them again.
    """
    if not (first := view.convolution(node)) or first.groups != 1:
        return None
    before = view.activations_after(node)
    middle = view.convolution(view.sole_reader([node, *before][-1].outputs[0]))
    if not middle or not odd_group_width(view.graph, middle.node):
        return None
    after = view.activations_after(middle.node)
    last = view.convolution(view.sole_reader([middle.node, *after][-1].outputs[0]))
    if not last or last.groups != 1:
        return None
    groups = middle.groups
    patch = Patch(view, [middle.node, node, *before, *after, last.node])
    weights, bias = (_widened(array, 0, groups) for array in (first.weights, first.bias))
    x = patch.conv(node.inputs[0], weights, bias, **first.window)
    x = patch.repeat(before, node.outputs[0], x)
    weights, bias = (_widened(array, 0, groups) for array in (middle.weights, middle.bias))
    x = patch.conv(x, _widened(weights, 1, 1), bias, group=groups, **middle.window)
    x = patch.repeat(after, middle.node.outputs[0], x)
    patch.conv(x, _widened(last.weights, 1, groups), last.bias, last.node.outputs[0], **last.window)
    return patch


def _widened(array: Array, axis: int, groups: int) -> Array:
    """Pad each of the `groups` parts of an axis with zeros, up to a power of two."""
    width = array.shape[axis] // groups
    padding = [(0, 0)] * array.ndim
    padding[axis] = (0, (1 << (width - 1).bit_length()) - width)
    return np.concatenate([np.pad(part, padding) for part in np.split(array, groups, axis)], axis)
