"""The builder with which a node's replacement is written."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from dlasplit_spaces.model.modules import module_metadata, module_of

SOURCE = "dlasplit.source"
"""The key in a new node's `meta` under which the name of the user's own node is kept."""


class Replacement:
    """New nodes that compute the outputs of the node `old`, and are named after it."""

    def __init__(self, old: ir.Node, opset: int) -> None:
        self.old, self.opset = old, opset
        self.nodes: list[ir.Node] = []
        self.results: dict[ir.Value, ir.Value] = {}
        """The value that takes the place of each old output: by default, the last node's."""

        self._uses = Counter[str]()

    def add(self, node: ir.Node) -> ir.Node:
        """Name a node and its outputs, and append it."""
        repeats = self._uses[node.op_type]
        self._uses[node.op_type] += 1
        suffix = f"{node.op_type}_{repeats}" if repeats else node.op_type
        node.name = f"{self.old.name}/{suffix}"
        for index, value in enumerate(node.outputs):
            value.name = f"{self.old.outputs[0].name}/{suffix}_output_{index}"
        node.metadata_props.update(self.old.metadata_props | module_metadata(module_of(self.old)))
        node.meta[SOURCE] = self.old.meta.get(SOURCE, self.old.name)
        self.nodes.append(node)
        self.results = dict(zip(self.old.outputs, node.outputs, strict=False))
        return node

    def op(self, op: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        """Append a node with one output, and return that output."""
        return self.add(ir.node(op, inputs, attributes)).outputs[0]

    def integers(self, values: npt.ArrayLike) -> ir.Value:
        return self.constant(np.asarray(values, np.int64))

    def floats(self, values: npt.ArrayLike) -> ir.Value:
        """Return a constant of the type of the old node's first input."""
        data = self.old.inputs[0]
        assert data is not None
        return self.constant(np.asarray(values, (data.dtype or ir.DataType.FLOAT).numpy()))

    def constant(self, array: npt.NDArray[Any]) -> ir.Value:
        value = self.op("Constant", value=ir.tensor(array))
        value.const_value = ir.tensor(array, name=value.name)
        return value

    def same_operator(
        self, inputs: Sequence[ir.Value | None], without: Sequence[str] = (), **attributes: Any
    ) -> "Replacement":
        """Finish with the old node under its own name, with other inputs or attributes."""
        kept = {name: given for name, given in self.old.attributes.items() if name not in without}
        count = len(self.old.outputs)
        node = self.add(ir.node(self.old.op_type, inputs, kept | attributes, num_outputs=count))
        node.name = self.old.name
        return self

    def splice(self) -> None:
        """Put the new nodes into the old node's graph. Its outputs keep their names."""
        graph, old = self.old.graph, self.old
        assert graph is not None
        ir.convenience.replace_nodes_and_values(
            graph, old, [old], self.nodes, list(self.results), list(self.results.values())
        )

    def discard(self) -> None:
        """Stop the new nodes from counting as readers of the old node's inputs."""
        for node in self.nodes:
            for index in range(len(node.inputs)):
                node.replace_input_with(index, None)
