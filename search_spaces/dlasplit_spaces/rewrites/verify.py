"""Comparing a patch with the nodes that it replaces, since a model's output can hide an error."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dlasplit_spaces.accuracy.error import random_input, relative_error
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.rewrites.patch import Array, Patch


def patch_error(patch: Patch, original: Mapping[str, onnx.NodeProto]) -> float:
    """Return the largest relative L2 error of the patch's outputs, in FP32 on random inputs."""
    graph, replaced = patch.view.graph, {node.name for node in patch.old}
    old = [original[node.name] for node in graph.nodes if node.name in replaced]
    made = {name for node in old for name in node.output}
    outputs = [name for node in patch.nodes for name in node.output if name in made]
    read = dict.fromkeys(name for node in patch.old for name in graph.activations(node))
    rng = np.random.default_rng(0)
    inputs = {
        name: random_input(rng, graph.tensors[name].shape or ())
        for name in read
        if name not in made
    }
    try:
        before, after = (_run(patch, nodes, inputs, outputs) for nodes in (old, patch.nodes))
    except InputError:
        return math.inf
    return max(relative_error(after[name], before[name]) for name in outputs)


def _run(
    patch: Patch,
    nodes: Sequence[onnx.NodeProto],
    inputs: Mapping[str, Array],
    outputs: Sequence[str],
) -> Mapping[str, Array]:
    known = {"", *inputs, *(name for node in nodes for name in node.output)}
    constants = []
    for name in {name for node in nodes for name in node.input} - known:
        array = patch.constants[name] if name in patch.constants else patch.view.values(name)
        wide = array.astype(np.float32) if array.dtype.kind == "f" else array
        constants.append(numpy_helper.from_array(wide, name))
    input_infos, output_infos = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]
        for names in (inputs, outputs)
    )
    region = helper.make_graph(nodes, "region", input_infos, output_infos, constants)
    opsets = [helper.make_opsetid("", patch.view.graph.opset)]
    model = helper.make_model(region, opset_imports=opsets, ir_version=8)
    return next(run_on_host(model.SerializeToString(), [dict(inputs)]))
