"""Finding, verifying and applying rewrites, until no more match."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import numpy_helper

from dlasplit_spaces.accuracy.error import TOLERANCE
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.model.modules import module_metadata
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.rewrites.catalog import USUAL_REWRITES, Rewrite
from dlasplit_spaces.rewrites.patch import Patch, View
from dlasplit_spaces.rewrites.verify import patch_error
from dlasplit_spaces.space.pins import strictest
from dlasplit_spaces.space.records import Pin

_FP16_TOLERANCE = 2e-3

_log = logging.getLogger("dlasplit.rewrites")


class AppliedRewrite(NamedTuple):
    """The record of one rewrite that was applied at one place in a model."""

    rewrite: str
    nodes: tuple[str, ...]
    """The names of the nodes that were replaced."""

    error: float
    """The relative L2 error between the old and the new nodes, on random inputs."""

    made: tuple[str, ...]
    """The names of the new nodes."""

    within: Mapping[str, str]
    """As in `Patch`: maps a new tensor to an old one that contains its values."""


def rewrite_model(
    model: Path,
    graph: Graph,
    rewrites: Sequence[Rewrite] = USUAL_REWRITES,
    pins: dict[str, Pin] | None = None,
) -> tuple[Graph, list[AppliedRewrite]]:
    """Rewrite a prepared model's file in place, and return its new graph and what was applied.

    This takes several passes, since one rewrite may open the way for another. New nodes are added
    to `pins` with the pins of the nodes that they replace.
    """
    applied: list[AppliedRewrite] = []
    draft = model.with_name(f"draft-{model.name}")
    rewriter = _Rewriter(rewrites, {} if pins is None else pins)
    while more := rewriter.run_pass(model, graph, draft):
        applied += more
        earlier, graph = graph, prepare(draft, model)
        graph = replace(
            graph,
            scales=inherited_scales(earlier.scales, more, graph),
            weight_scales={n: s for n, s in earlier.weight_scales.items() if n in graph.tensors},
        )
        draft.unlink()
    return graph, applied


def inherited_scales(
    scales: Mapping[str, float], applied: Sequence[AppliedRewrite], graph: Graph
) -> dict[str, float]:
    """Return the scales that a rewritten graph's tensors have from those before the rewrites."""
    found = dict(scales)
    for step in applied:
        found = {new: found[old] for new, old in step.within.items() if old in found} | found
    return {name: scale for name, scale in found.items() if name in graph.tensors}


@dataclass
class _Rewriter:
    """The state that lasts from one pass over a model to the next."""

    rewrites: Sequence[Rewrite]
    pins: dict[str, Pin]
    refused: set[tuple[str, str]] = field(default_factory=set)
    """The rewrite and the first node of each match that is not to be tried again."""

    def run_pass(self, model: Path, graph: Graph, draft: Path) -> list[AppliedRewrite]:
        """Write `draft` with the patches that are exact and do not overlap, if any."""
        proto = onnx.load(model)
        original = {node.name: node for node in proto.graph.node}
        applied, patches, taken = [], [], set[str]()
        for rewrite, patch in _matches(proto, graph, self.rewrites):
            names = tuple(node.name for node in patch.old)
            if not taken.isdisjoint(names) or (rewrite.name, names[0]) in self.refused:
                continue
            pin = strictest(self.pins[name] for name in names if name in self.pins)
            if not pin or (error := patch_error(patch, original)) > _tolerance(patch):
                self.refused.add((rewrite.name, names[0]))
                why = "is not exact there" if pin else "would merge nodes whose pins conflict"
                _log.warning("Leaving %s as it is: %s %s.", names[0], rewrite.name, why)
                continue
            self._inherit_pin(pin, patch)
            for node in patch.nodes:
                onnx.helper.set_metadata_props(node, module_metadata(patch.old[0].module))
            taken.update(names)
            patches.append(patch)
            made = tuple(node.name for node in patch.nodes)
            applied.append(AppliedRewrite(rewrite.name, names, error, made, patch.within))
        if patches:
            _splice(proto.graph, patches)
            onnx.save(proto, draft)
        return applied

    def _inherit_pin(self, pin: Pin, patch: Patch) -> None:
        """Pin a patch's new nodes. A Flatten runs only on the GPU, so its device stays open."""
        for node in patch.nodes:
            own = replace(pin, devices=None) if node.op_type == "Flatten" else pin
            if own != Pin():
                self.pins[node.name] = own


def _matches(
    proto: onnx.ModelProto, graph: Graph, rewrites: Sequence[Rewrite]
) -> Iterator[tuple[Rewrite, Patch]]:
    """Yield every patch that a rewrite offers. They are not yet verified, and may overlap."""
    weights = {tensor.name: tensor for tensor in proto.graph.initializer}
    names = {*graph.named, *graph.tensors}
    view = View(graph, lambda name: numpy_helper.to_array(weights[name]), names)
    for node in graph.nodes:
        if not graph.activations(node) or not _has_fixed_float_tensors(graph, node):
            continue
        for rewrite in rewrites:
            patch = rewrite.match(view, node)
            if patch and all(_has_fixed_float_tensors(graph, old) for old in patch.old):
                yield rewrite, patch


def _tolerance(patch: Patch) -> float:
    """Return the error that a patch may have. In an FP16 model its new constants are rounded."""
    is_rounded = any(array.dtype.name == "float16" for array in patch.constants.values())
    return _FP16_TOLERANCE if is_rounded else TOLERANCE


def _has_fixed_float_tensors(graph: Graph, node: Node) -> bool:
    tensors = [graph.tensors[name] for name in (*graph.activations(node), *node.outputs)]
    return all(tensor.is_float and tensor.size for tensor in tensors)


def _splice(graph: onnx.GraphProto, patches: Sequence[Patch]) -> None:
    """Insert the patches' nodes into the graph, and remove the nodes whose outputs they write.

    Preparing the model again sorts its nodes, and drops those that nothing reads any more.
    """
    remade = {name for patch in patches for node in patch.nodes for name in node.output}
    patch_at = {patch.old[0].name: patch for patch in patches}
    nodes = []
    for node in graph.node:
        if node.name in patch_at:
            nodes += patch_at[node.name].nodes
        if remade.isdisjoint(node.output):
            nodes.append(node)
    kept = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    graph.ClearField("node")
    graph.node.extend(kept)
    for patch in patches:
        graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in patch.constants.items())
