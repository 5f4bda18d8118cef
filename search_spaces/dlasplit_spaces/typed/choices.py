"""The precision that each node has in a plan's typed model, which may be wider than it asks."""

from collections.abc import Container, Mapping, Sequence

from dlasplit_spaces.graph.full_precision import needing_fp32
from dlasplit_spaces.graph.fusion import ACTIVATIONS, fuse
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.plan import Choice, Plan

GPU_INT8, DLA_INT8 = Choice("gpu", "int8"), Choice("dla", "int8")

_USUALLY_QUANTIZED = frozenset({"MaxPool", "AveragePool", "GlobalAveragePool", "Resize"})


def typed_choices(graph: Graph, plan: Plan, scaled: Container[str]) -> dict[str, Choice]:
    """Return the plan's choices, with FP16 in place of INT8 where no Q/DQ nodes will be put.

    That is where a tensor has no scale, and in the GPU's INT8 baseline wherever NVIDIA's Model
    Optimizer leaves a layer alone. A baseline also keeps the nodes that need FP32, as the space
    does for any other plan. `scaled` holds the tensors that have a scale.
    """
    choices = dict(plan.layers)
    if plan.automatic:
        choices |= dict.fromkeys(needing_fp32(graph), Choice("gpu", "fp32"))
    for node in graph.nodes:
        touched = (*graph.activations(node), *node.outputs)
        is_float = all(graph.tensors[name].is_float for name in touched)
        has_gap = choices[node.name] == DLA_INT8 and any(name not in scaled for name in touched)
        if choices[node.name].precision == "int8" and (has_gap or not is_float):
            choices[node.name] = Choice(choices[node.name].device, "fp16")
    for run in gpu_int8_runs(graph, choices):
        has_gap = any(name not in scaled for name in inputs_of(graph, run))
        if has_gap or (plan.automatic and not _is_usually_quantized(graph, run)):
            choices.update((node.name, Choice("gpu", "fp16")) for node in run)
    return choices


def gpu_int8_runs(graph: Graph, choices: Mapping[str, Choice]) -> list[tuple[Node, ...]]:
    """Return the GPU's INT8 nodes, gathered into the runs that it fuses into one kernel each."""
    runs = fuse(graph, kind=lambda node: choices[node.name])
    in_int8 = (run for run in runs if choices[run[0].name] == GPU_INT8)
    return [part for run in in_int8 for part in _int8_kernels(graph, run)]


def inputs_of(graph: Graph, run: Sequence[Node]) -> list[str]:
    """Return the activations that a run reads and does not write itself."""
    written = {name for node in run for name in node.outputs}
    return [name for node in run for name in graph.activations(node) if name not in written]


def unquantized_on_gpu(graph: Graph, scaled: Container[str]) -> set[str]:
    """Return the tensors that need no scale on the GPU, which are often left without by training.

    They are those within a run whose inputs have scales, and its result if that ends the model.
    """
    found = set[str]()
    for run in gpu_int8_runs(graph, dict.fromkeys(graph.named, GPU_INT8)):
        if all(name in scaled for name in inputs_of(graph, run)):
            found.update(name for node in run[:-1] for name in node.outputs)
            found.update(name for name in run[-1].outputs if not graph.readers[name])
    return found


def _int8_kernels(graph: Graph, run: tuple[Node, ...]) -> list[tuple[Node, ...]]:
    """Cut a run before a residual sum that follows an activation. Such a sum is its own kernel."""
    for index, node in enumerate(run):
        is_sum = node.op in ("Add", "Sum") and len(graph.activations(node)) > 1
        if is_sum and any(earlier.op in ACTIVATIONS for earlier in run[:index]):
            return [run[:index], run[index:]]
    return [run]


def _is_usually_quantized(graph: Graph, run: Sequence[Node]) -> bool:
    """Tell whether Model Optimizer's recipe for the GPU puts a run in INT8."""
    first = run[0]
    shape = graph.tensors[first.outputs[0]].shape or ()
    if first.op in ("Gemm", "MatMul"):
        return 1 not in shape[-2:]  # a product with a vector gains nothing from INT8
    if first.op in ("Add", "Mul"):
        return len(shape) == 4 and len(graph.activations(first)) == 2
    return bool(first.macs) or first.op in _USUALLY_QUANTIZED
