"""Preparing a model: writing the ONNX file that boards build, and describing it as a `Graph`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes import common

from dlasplit_spaces.errors import DlasplitError, InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.model.convert import to_graph
from dlasplit_spaces.model.fold import QUANTIZERS, fold
from dlasplit_spaces.model.lowering.lower import AskVersion, lower
from dlasplit_spaces.model.noops import remove_noops
from dlasplit_spaces.model.pools import fix_pool_sizes
from dlasplit_spaces.model.quantizers import strip_quantizers
from dlasplit_spaces.model.read import check_size, read_model
from dlasplit_spaces.model.shapes import InputShapes
from dlasplit_spaces.model.write import write_model


def prepare(
    source: Path,
    target: Path,
    shapes: Mapping[str, Sequence[int]] | None = None,
    tensorrt: AskVersion | None = None,
) -> Graph:
    """Write `source` to `target` as one file with fixed shapes, folded constants and unique names.

    Nodes that do nothing are removed, and with `tensorrt` the model is lowered for that release's
    parser. All other nodes and tensors keep their names. The model computes what it did before,
    but for the rounding of any Q/DQ nodes, which give way to the graph's scales.
    """
    try:
        model = read_model(source)
        _tidy(source, model)
        inputs = InputShapes(model, shapes or {})
        inputs.apply()
        fix_pool_sizes(model)
        fold(model)
        inputs.check()
        changed = remove_noops(model.graph)
        quantized = any(node.op_type in QUANTIZERS for node in model.graph)
        scales, weight_scales = strip_quantizers(model)
        common.RemoveUnusedNodesPass()(model)
        _name_nodes(model.graph)
        _check_searchable(source, model.graph)
        if tensorrt:
            changed += lower(model, tensorrt)
            _name_nodes(model.graph)
        graph = replace(
            to_graph(model),
            scales=scales,
            weight_scales=weight_scales,
            changed=tuple(changed),
            quantized=quantized,
        )
        write_model(model, target)
    except (DlasplitError, OSError, MemoryError):
        raise
    except Exception as error:
        # The ONNX libraries report a malformed graph with errors of every class.
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise InputError(
            f"{source} is not a valid ONNX model ({cause}). "
            "Check it with onnx.checker, or export it again."
        ) from error
    check_size(source, target.stat().st_size)
    return graph


def _tidy(source: Path, model: ir.Model) -> None:
    """Inline functions, separate weights from inputs and sort the nodes, as later steps expect."""
    if model.functions:
        common.InlinePass()(model)
    _name_nodes(model.graph)
    common.RemoveInitializersFromInputsPass()(model)
    model.ir_version = max(model.ir_version, 4)  # before that, weights had to be inputs too
    model.graph.sort()
    for node in model.graph:
        for value in node.inputs:
            if value is not None and value.graph is None:
                raise InputError(
                    f"In {source}, node {node.name!r} reads {value.name!r}, which nothing "
                    "provides. Export the model again with its weights."
                )


def _name_nodes(graph: ir.Graph) -> None:
    """Give each node a name of its own that fits on one line of a log."""
    wanted = [re.sub(r"[\x00-\x1f\x7f-\x9f]", "_", node.name or "").strip() for node in graph]
    reserved, used = set(wanted), set[str]()
    for index, (node, name) in enumerate(zip(graph, wanted, strict=True)):
        if not name or name in used:
            name = f"{name or node.op_type}_{index}"
            while name in reserved:
                name += "_"
            reserved.add(name)
        used.add(name)
        node.name = name


def _check_searchable(source: Path, graph: ir.Graph) -> None:
    if not len(graph) or not graph.inputs:
        raise InputError(f"{source} computes nothing from an input. Check the export.")
    for node in graph:
        if node.op_type in QUANTIZERS or re.search("^QLinear|Integer$", node.op_type):
            raise InputError(
                f"In {source}, {node.name!r} is a {node.op_type}, which works on integers. Only "
                "Q/DQ pairs with one scale can be carried over: export it so, or without "
                "quantization."
            )
