"""Finding, proving and applying rewrites, until none is left."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import numpy_helper

from dlasplit_spaces.accuracy.error import TOLERANCE
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.model.modules import module_metadata
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.rewrites.catalog import REWRITES, Rewrite
from dlasplit_spaces.rewrites.patch import Patch, View
from dlasplit_spaces.rewrites.verify import patch_error
from dlasplit_spaces.space.pins import strictest
from dlasplit_spaces.space.records import Pin

_log = logging.getLogger("dlasplit.rewrites")


class Applied(NamedTuple):
    rewrite: str
    nodes: tuple[str, ...]
    error: float
    made: tuple[str, ...]


def rewrite_model(
    model: Path,
    graph: Graph,
    rewrites: Sequence[Rewrite] = REWRITES,
    pins: dict[str, Pin] | None = None,
) -> tuple[Graph, list[Applied]]:
    """Change a prepared model in place. One rewrite may open the way for another.

    New nodes are added to `pins` with the pins of those that they replace.
    """
    applied: list[Applied] = []
    draft = model.with_name(f"draft-{model.name}")
    rounds = _Rounds(rewrites, {} if pins is None else pins)
    while more := rounds.next(model, graph, draft):
        applied += more
        graph = prepare(draft, model)
        draft.unlink()
    return graph, applied


@dataclass
class _Rounds:
    rewrites: Sequence[Rewrite]
    pins: dict[str, Pin]
    refused: set[tuple[str, str]] = field(default_factory=set)

    def next(self, model: Path, graph: Graph, draft: Path) -> list[Applied]:
        """Write `draft` with the patches that are exact and do not overlap, if any."""
        proto = onnx.load(model)
        original = {node.name: node for node in proto.graph.node}
        applied, patches, taken = [], [], set[str]()
        for rewrite, patch in _matches(proto, graph, self.rewrites):
            names = tuple(node.name for node in patch.old)
            if not taken.isdisjoint(names) or (rewrite.name, names[0]) in self.refused:
                continue
            pin = strictest(self.pins[name] for name in names if name in self.pins)
            if not pin or (error := patch_error(patch, original)) > TOLERANCE:
                self.refused.add((rewrite.name, names[0]))
                why = "is not exact there" if pin else "would merge nodes whose pins conflict"
                _log.warning("Leaving %s as it is: %s %s.", names[0], rewrite.name, why)
                continue
            self._hand_down(pin, patch)
            for node in patch.nodes:
                onnx.helper.set_metadata_props(node, module_metadata(patch.old[0].module))
            taken.update(names)
            patches.append(patch)
            made = tuple(node.name for node in patch.nodes)
            applied.append(Applied(rewrite.name, names, error, made))
        if patches:
            _splice(proto.graph, patches)
            onnx.save(proto, draft)
        return applied

    def _hand_down(self, pin: Pin, patch: Patch) -> None:
        """A Flatten can run only on the GPU, so it takes no pin of a device."""
        for node in patch.nodes:
            own = replace(pin, devices=None) if node.op_type == "Flatten" else pin
            if own != Pin():
                self.pins[node.name] = own


def _matches(
    proto: onnx.ModelProto, graph: Graph, rewrites: Sequence[Rewrite]
) -> Iterator[tuple[Rewrite, Patch]]:
    """Unproven, and they may overlap."""
    weights = {tensor.name: tensor for tensor in proto.graph.initializer}
    names = {*graph.named, *graph.tensors}
    view = View(graph, lambda name: numpy_helper.to_array(weights[name]), names)
    for node in graph.nodes:
        for rewrite in rewrites if _is_plain(graph, node) else ():
            if (patch := rewrite.match(view, node)) and all(_is_plain(graph, n) for n in patch.old):
                yield rewrite, patch


def _is_plain(graph: Graph, node: Node) -> bool:
    tensors = [graph.tensors[name] for name in (*graph.activations(node), *node.outputs)]
    return all(tensor.is_float and tensor.size for tensor in tensors)


def _splice(graph: onnx.GraphProto, patches: Sequence[Patch]) -> None:
    """Preparing the model again sorts its nodes, and drops those that nothing reads any more."""
    remade = {name for patch in patches for node in patch.nodes for name in node.output}
    at = {patch.old[0].name: patch for patch in patches}
    nodes = []
    for node in graph.node:
        nodes += at[node.name].nodes if node.name in at else []
        nodes += [] if remade.intersection(node.output) else [node]
    kept = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    graph.ClearField("node")
    graph.node.extend(kept)
    for patch in patches:
        graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in patch.constants.items())
