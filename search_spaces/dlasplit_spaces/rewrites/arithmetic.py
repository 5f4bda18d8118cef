"""Rewrites that express elementwise operators which the DLA lacks with ones that it has."""

import math
from collections.abc import Sequence

import numpy as np

from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.rewrites.patch import Array, Patch, View


def hard_activation(view: View, node: Node) -> Patch | None:
    """Replace a HardSigmoid by a Mul, an Add and a Clip, and a HardSwish by one more Mul."""
    if node.op not in ("HardSigmoid", "HardSwish"):
        return None
    layer, patch, (x,), (y,) = view.layer(node), Patch(view, [node]), node.inputs, node.outputs
    is_swish = node.op == "HardSwish"
    slope = 1 / 6 if is_swish else layer.setting("alpha", 1, 0.2)[0]
    line = patch.op("Mul", x, patch.constant(slope))
    line = patch.op("Add", line, patch.constant(float(layer.setting("beta", 1, 0.5)[0])))
    out = None if is_swish else y
    if view.graph.opset < 11:
        gate = patch.op("Clip", line, out=out, min=0.0, max=1.0)
    else:
        gate = patch.op("Clip", line, patch.constant(0.0), patch.constant(1.0), out=out)
    if is_swish:
        patch.op("Mul", x, gate, out=y)
    return patch


def division(view: View, node: Node) -> Patch | None:
    """Replace a Div by a constant with a Mul, unless FP16 could not hold the reciprocal."""
    if node.op != "Div" or not view.layer(node).is_constant(1):
        return None
    divisor = view.values(node.inputs[1]).astype(np.float64)
    if not np.all((abs(divisor) >= 2**-15) & (abs(divisor) <= 2**14)):
        return None
    patch = Patch(view, [node])
    patch.op("Mul", node.inputs[0], patch.constant(1 / divisor), out=node.outputs[0])
    return patch


def square(view: View, node: Node) -> Patch | None:
    """Replace a Pow by 2 with the product of its tensor and itself."""
    layer, x = view.layer(node), node.inputs[0]
    if node.op != "Pow" or not layer.is_constant(1) or layer.shape() != layer.result:
        return None
    if not np.all(view.values(node.inputs[1]) == 2):
        return None
    patch = Patch(view, [node])
    patch.op("Mul", x, x, out=node.outputs[0])
    return patch


def channel_scale(view: View, node: Node) -> Patch | None:
    """Replace a chain of arithmetic with constants for each channel by one BatchNormalization.

    TensorRT makes a layer of each such constant, which it may fold only if it can fall back to the
    GPU. A BatchNormalization holds its constants itself.
    """
    chain: list[Node] = []
    step: Node | None = node
    while step and _is_by_channel(view, step):
        chain.append(step)
        step = view.sole_reader(step.outputs[0])
    if not chain:
        return None
    channels, patch = view.layer(node).result[1], Patch(view, chain)
    scale, shift = scale_and_shift(view, chain, channels)
    constants = map(patch.constant, (scale, shift, np.zeros(channels), np.ones(channels)))
    (x,), (out,) = view.graph.activations(node), chain[-1].outputs
    patch.op("BatchNormalization", x, *constants, out=out, epsilon=0.0)
    return patch


def scale_and_shift(view: View, chain: Sequence[Node], channels: int) -> tuple[Array, Array]:
    """Return the `a` and `b` for each channel with which a chain of nodes computes `a * x + b`."""
    scale, shift = np.ones(channels), np.zeros(channels)
    for node in chain:
        is_first = view.layer(node).is_constant(0)
        constant = view.values(node.inputs[0 if is_first else 1]).astype(np.float64).ravel()
        if node.op == "Add":
            shift = shift + constant
        elif node.op == "Sub":
            scale, shift = (-scale, constant - shift) if is_first else (scale, shift - constant)
        else:
            with np.errstate(divide="ignore", invalid="ignore"):
                factor = constant if node.op == "Mul" else 1 / constant
                scale, shift = scale * factor, shift * factor
    return scale, shift


def _is_by_channel(view: View, node: Node) -> bool:
    """Tell whether a node adds, subtracts or multiplies an image and a number for each channel."""
    layer, read = view.layer(node), view.graph.activations(node)
    if node.op not in ("Add", "Sub", "Mul") or layer.is_constant(0) == layer.is_constant(1):
        return False
    constant = layer.shape(0 if layer.is_constant(0) else 1)
    is_image = len(layer.result) == 4 and view.graph.tensors[read[0]].shape == layer.result
    return is_image and math.prod(constant) == (1, 1, 1, *constant)[-3]
