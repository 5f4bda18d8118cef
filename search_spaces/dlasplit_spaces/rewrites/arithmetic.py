"""Rewrites that express elementwise operators which the DLA lacks with ones that it has."""

import numpy as np

from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.rewrites.patch import Patch, View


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
