"""Rewriting pools with `ceil_mode` so that every runtime finds the same number of windows.

With `ceil_mode`, the last window of an axis may start in the padding. PyTorch and ONNX Runtime
leave that window out. TensorRT keeps it, and so does ONNX's shape inference before opset 22.
"""

import numpy as np
import onnx_ir as ir

from dlasplit_spaces.model.fold import fold
from dlasplit_spaces.model.operators import Shape, fixed_shape, is_standard

_UNKNOWN_OPERATOR = "PoolOfUnknownSize"


def fix_pool_sizes(model: ir.Model) -> None:
    """Fix the pools whose last window is all padding, before a wrong size is constant-folded.

    Each pool is hidden from shape inference until the size of its input is known.
    """
    hidden = {node: node.op_type for node in model.graph if _rounds_up(node)}
    for node in hidden:
        node.op_type = _UNKNOWN_OPERATOR
        for value in node.outputs:
            value.shape = None
    while hidden:
        fold(model)
        for node in [node for node in hidden if fixed_shape(node.inputs[0])] or list(hidden):
            node.op_type = hidden.pop(node)
            if shape := fixed_shape(node.inputs[0]):
                _leave_out_empty_windows(node, shape[2:])


def _rounds_up(node: ir.Node) -> bool:
    has_own_pads = node.attributes.get_string("auto_pad", "NOTSET") == "NOTSET"
    return is_standard(node) and has_own_pads and bool(node.attributes.get_int("ceil_mode"))


def _leave_out_empty_windows(node: ir.Node, sizes: Shape) -> None:
    """Change a pool's padding so that no window starts beyond its input."""
    attributes, ones = node.attributes, [1] * len(sizes)
    before, after = np.reshape(attributes.get_ints("pads", [0, 0] * len(sizes)), (2, -1))
    strides = np.array(attributes.get_ints("strides", ones))
    kernel = np.array(attributes.get_ints("kernel_shape", ones))
    window = (kernel - 1) * attributes.get_ints("dilations", ones) + 1
    last_start = np.ceil((before + sizes + after - window) / strides).astype(int) * strides
    is_empty = last_start >= before + sizes
    if not is_empty.any():
        return
    needed = np.where(is_empty, last_start - strides, last_start) + window - before - sizes
    if attributes.get_int("count_include_pad") and np.any(needed > after):
        # More padding would change the averages, so this pool goes on rounding up, with less.
        after = np.where(is_empty, np.maximum(needed, 0), after)
    else:
        after = np.maximum(needed, after)
        del attributes["ceil_mode"]
    attributes["pads"] = ir.AttrInt64s("pads", [*before.tolist(), *after.tolist()])
