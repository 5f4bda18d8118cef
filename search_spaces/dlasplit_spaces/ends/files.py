"""Writing the three parts of a model that is cut: the engine's, and its two ends."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from dlasplit_spaces.accuracy.efficient_nms import emulation
from dlasplit_spaces.accuracy.host import load_wide
from dlasplit_spaces.accuracy.tail import is_plugin
from dlasplit_spaces.ends.cut import Cut
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.model.prepare import prepare


class Parts(NamedTuple):
    """The graph of a cut model's engine, and the files of the ends that it has."""

    graph: Graph
    before: Path | None
    after: Path | None


def write_parts(model: Path, graph: Graph, cut: Cut, target: Path) -> Parts:
    """Write the engine's part of a prepared model to `target`, and its ends in FP32 beside that."""
    inner = graph.named.keys() - {*cut.before, *cut.after}
    draft = target.with_name(f"draft-{target.name}")
    onnx.save(_part(onnx.load(model), graph, inner), draft)
    engine = prepare(draft, target)
    draft.unlink()
    engine = replace(
        engine,
        scales={name: scale for name, scale in graph.scales.items() if name in engine.tensors},
        weight_scales=graph.weight_scales,
    )
    ends: list[Path | None] = []
    for side, names in ("before", cut.before), ("after", cut.after):
        ends.append(path := target.with_stem(f"{target.stem}-{side}") if names else None)
        if path:
            onnx.save(_part(load_wide(model), graph, set(names), is_end=True), path)
    return Parts(engine, *ends)


def inputs_and_outputs(graph: Graph, names: Collection[str]) -> tuple[list[str], list[str]]:
    """Return the inputs and the outputs of some nodes: the tensors that they share with others."""
    own = [node for node in graph.nodes if node.name in names]
    written = dict.fromkeys(name for node in own for name in node.outputs)
    read = {name for node in own for name in graph.activations(node)} - written.keys()
    outputs = [
        name
        for name in dict.fromkeys((*graph.outputs, *written))
        if name in written
        and (name in graph.outputs or any(one.name not in names for one in graph.readers[name]))
    ]
    return [name for name in (*graph.inputs, *graph.producer) if name in read], outputs


def _part(
    whole: onnx.ModelProto, graph: Graph, names: Collection[str], *, is_end: bool = False
) -> onnx.ModelProto:
    """Return the model of some nodes."""
    nodes = [
        part for node in whole.graph.node if node.name in names for part in _runnable(graph, node)
    ]
    needed = {name for node in names for name in graph.named[node].inputs}
    constants = [tensor for tensor in whole.graph.initializer if tensor.name in needed]
    inputs, outputs = (
        _described(graph, tensors, is_end) for tensors in inputs_and_outputs(graph, names)
    )
    part = helper.make_model(
        helper.make_graph(nodes, whole.graph.name or "model", inputs, outputs, constants),
        opset_imports=whole.opset_import,
        ir_version=whole.ir_version,
    )
    part.metadata_props.extend(whole.metadata_props)
    return part


def _runnable(graph: Graph, node: onnx.NodeProto) -> Sequence[onnx.NodeProto]:
    """Return a node, or ONNX's own nodes in place of a plugin."""
    known = graph.named[node.name]
    return emulation(graph, known) if is_plugin(known) else [node]


def _described(graph: Graph, names: Sequence[str], is_wide: bool) -> list[onnx.ValueInfoProto]:
    described = []
    for name in names:
        tensor = graph.tensors[name]
        if tensor.dtype == "unknown":
            described.append(helper.make_empty_tensor_value_info(name))
        else:
            dtype = np.dtype("float32" if is_wide and tensor.dtype == "float16" else tensor.dtype)
            element_type = helper.np_dtype_to_tensor_dtype(dtype)
            described.append(helper.make_tensor_value_info(name, element_type, tensor.shape))
    return described
