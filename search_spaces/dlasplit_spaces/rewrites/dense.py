"""A rewrite of dense layers as convolutions, which keeps their data in the NxCxHxW layout."""

import numpy as np

from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.rewrites.patch import Array, Patch, View

_FLATTENS = ("Flatten", "Reshape", "Squeeze")
_LARGEST_KERNEL = 32


def flatten_and_gemm(view: View, node: Node) -> Patch | None:
    """Replace a Flatten and the dense layer behind it by a Conv and then a Flatten.

    On a later pass the next dense layer, or a reshape back to four dimensions, absorbs the Flatten.
    """
    layer = view.layer(node)
    shape = layer.shape()
    if node.op not in _FLATTENS or len(shape) != 4 or layer.result[:1] != shape[:1]:
        return None
    if len(layer.result) != 2 or max(shape[2:]) > _LARGEST_KERNEL:
        return None
    between = view.activations_after(node)
    reader = view.sole_reader([node, *between][-1].outputs[0])
    if reader and between and (back := _reshapes_to(view, reader, shape)):
        patch = Patch(view, [node, *between, *back])
        patch.repeat(between, node.outputs[0], node.inputs[0], out=back[-1].outputs[0])
        return patch
    if not reader or not (dense := dense_layer(view, reader)):
        return _flatten_last(view, node, between, reader)
    nodes, weights, bias = dense
    patch = Patch(view, [*nodes, node, *between])
    x = patch.repeat(between, node.outputs[0], node.inputs[0])
    x = patch.conv(x, weights.reshape(-1, *shape[1:]), bias)
    patch.op("Flatten", x, out=nodes[-1].outputs[0])
    return patch


def _flatten_last(view: View, node: Node, between: list[Node], reader: Node | None) -> Patch | None:
    """Move a Flatten behind the activations and the Softmax that follow it.

    Otherwise a classifier's last activation would be a DLA subgraph of its own.
    """
    is_softmax = reader and reader.op == "Softmax" and view.layer(reader).axis(default=1) == 1
    softmax = [reader] if reader and is_softmax and view.layer(node).shape()[2:] == (1, 1) else []
    if not (moved := [*between, *softmax]):
        return None
    patch = Patch(view, [moved[-1], node, *moved[:-1]])
    x = patch.repeat(between, node.outputs[0], node.inputs[0])
    x = patch.op("Softmax", x, axis=1) if softmax else x
    patch.op("Flatten", x, out=moved[-1].outputs[0])
    return patch


def dense_layer(view: View, node: Node) -> tuple[list[Node], Array, Array | None] | None:
    """Return the nodes, weights and bias of a Gemm, or of a MatMul with an optional bias Add.

    The weights have a row for each output. The result is `None` for any other node.
    """
    layer = view.layer(node)
    if node.op not in ("Gemm", "MatMul") or view.graph.activations(node) != node.inputs[:1]:
        return None
    if layer.integer("transA", 0) or len(layer.shape(1)) != 2 or not layer.is_constant(1):
        return None
    weights = view.values(node.inputs[1]) * layer.setting("alpha", 9, 1)[0]
    weights = weights if layer.integer("transB", 0) else weights.T
    nodes, names = [node], [name for name in node.inputs[2:] if name]
    adder = view.sole_reader(node.outputs[0])
    if node.op == "MatMul" and adder and adder.op == "Add":
        constants = [name for name in adder.inputs if view.graph.tensors[name].constant]
        if constants and view.graph.tensors[constants[0]].shape == (len(weights),):
            nodes, names = [node, adder], constants
    if not names:
        return nodes, weights, None
    bias = view.values(names[0]) * layer.setting("beta", 9, 1)[0]
    if bias.ndim == 2 and len(bias) > 1:  # it differs from sample to sample
        return None
    return nodes, weights, np.broadcast_to(bias.ravel(), len(weights))


def _reshapes_to(view: View, node: Node | None, shape: tuple[int, ...]) -> list[Node] | None:
    """Return the chain of reshapes from `node` on that ends in `shape`, if there is one."""
    found = []
    while node and node.op in ("Reshape", "Unsqueeze"):
        found.append(node)
        if view.layer(node).result == shape:
            return found
        node = view.sole_reader(node.outputs[0])
    return None
