"""Running a replacement beside the node that it replaces, in ONNX Runtime.

Each node is checked by itself. A whole model's outputs can hide a fault, can differ for no fault
where a TopK meets a tie, and cannot be computed at all if the model has a plugin.
"""

import logging
import tempfile
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnx import numpy_helper

from dlasplit_spaces.accuracy.error import TOLERANCE, random_input, relative_error
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.model.lowering.replacement import Replacement
from dlasplit_spaces.model.operators import fixed_shape
from dlasplit_spaces.samples.records import Arrays

_log = logging.getLogger("dlasplit.lowering")

_IR_VERSION = 10
_LARGEST_SETTING = 16
"""A constant with more elements holds weights, whose values do not decide how a node is lowered."""


class Verifier:
    """A checker of replacements that caches its results by operator, attributes and shapes."""

    def __init__(self) -> None:
        self._verdicts: dict[Hashable, bool] = {}

    def accepts(self, new: Replacement, opset: int) -> bool:
        """Tell whether `new` computes what its old node does in `opset`."""
        key = _signature(new.old), new.opset
        if key not in self._verdicts:
            self._verdicts[key] = _agrees(new, opset)
        return self._verdicts[key]


def _signature(node: ir.Node) -> Hashable:
    def described(value: ir.Value) -> Hashable:
        constant = value.const_value
        if constant is not None and constant.size <= _LARGEST_SETTING:
            return str(value.shape), value.dtype, constant.tobytes()
        return str(value.shape), value.dtype

    inputs = tuple(None if value is None else described(value) for value in node.inputs)
    return node.op_type, repr(dict(node.attributes)), inputs, len(node.outputs)


def _agrees(new: Replacement, opset: int) -> bool:
    old, rng, feed = new.old, np.random.default_rng(0), {}
    for value in filter(None, old.inputs):
        if value.const_value is None:
            shape = fixed_shape(value)
            if shape is None or value.dtype is None:
                return _unchecked(old, "the shape of its input depends on the data")
            feed[value.name or ""] = random_input(rng, shape, value.dtype.numpy())
    try:
        expected = _run(old, [old], new.results.keys(), opset, feed)
    except InputError:
        return _unchecked(old, "ONNX Runtime cannot run the original")
    try:
        found = _run(old, new.nodes, new.results.values(), new.opset, feed)
    except InputError:
        return False
    pairs = zip(found.values(), expected.values(), strict=True)
    return all(relative_error(*pair) <= TOLERANCE for pair in pairs)


def _unchecked(node: ir.Node, reason: str) -> bool:
    """Warn that a replacement cannot be checked, and accept it."""
    _log.warning("%s (%s) is lowered without a check, since %s.", node.name, node.op_type, reason)
    return True


def _run(
    old: ir.Node, nodes: Sequence[ir.Node], outputs: Iterable[ir.Value], opset: int, feed: Arrays
) -> Arrays:
    """Run some nodes, which read the inputs of `old`, as a model of their own."""
    from dlasplit_spaces.accuracy.host import run_on_host  # ONNX Runtime is slow to import

    graph = onnx.GraphProto(name="replacement", node=map(ir.serde.serialize_node, nodes))
    for value in dict.fromkeys(filter(None, old.inputs)):
        if value.const_value is None:
            graph.input.append(ir.serde.serialize_value(value))
        else:
            # By value, since the constant may lie in a file beside the user's model.
            graph.initializer.append(numpy_helper.from_array(value.const_value.numpy(), value.name))
    graph.output.extend(onnx.ValueInfoProto(name=value.name) for value in outputs if value.name)
    opsets = [onnx.helper.make_opsetid("", opset)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
        onnx.save(model, file := Path(folder, "replacement.onnx"))
        return next(run_on_host(file, [feed]))
