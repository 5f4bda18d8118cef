"""Asking TensorRT's parser about a model before any engine is built."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from dlasplit_spaces.errors import InputError, RunError
from dlasplit_spaces.graph.records import Graph
from dlasplit_workers.board import LOG_FILE, Workload
from dlasplit_workers.machine.protocol import ChildTask, Machine
from dlasplit_workers.trt.environment import START_TIMEOUT_S, Environment
from dlasplit_workers.trt.failures import describe_ending, raise_unless_caused_by_plan
from dlasplit_workers.trt.plan_json import node_entry


def probe_model(
    machine: Machine, environment: Environment, workload: Workload
) -> Mapping[str, str]:
    """Return the nodes that the DLA refuses, each with TensorRT's reason if it gives one.

    Raises `InputError` if TensorRT cannot parse the model, or parses it to other shapes.
    """
    request = {
        "model": workload.model,
        "nodes": [node_entry(node) for node in workload.graph.nodes],
        "dla_core": workload.dla_core,
        "plugins": workload.plugins,
    }
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
        log = Path(folder, LOG_FILE)
        result = machine.run(ChildTask(environment.python, "probe", request, log, START_TIMEOUT_S))
        raise_unless_caused_by_plan(result)
        if result.reply is None or "error" in result.reply:
            cause = result.reply["error"] if result.reply else describe_ending(result, log)
            raise RunError(
                f"TensorRT failed while reading the model: {cause} "
                "See whether `trtexec --onnx=MODEL` can read it."
            )
    check_shapes(workload.graph, result.reply["shapes"], environment.tensorrt)
    return dict(result.reply["refusals"])


def check_shapes(graph: Graph, parsed: Mapping[str, Sequence[int] | None], tensorrt: str) -> None:
    """Stop at the first node whose output has another shape in the parsed network than in ONNX.

    A parser that ignores an input or an attribute says nothing, and where the wrong shape still
    broadcasts it goes on to build an engine with wrong outputs.
    """
    for node in graph.nodes:
        for tensor in filter(parsed.__contains__, node.outputs):
            wanted, found = graph.tensors[tensor].shape, parsed[tensor]
            if wanted is not None and not _fits(found, wanted):
                shape = "no valid shape" if found is None else f"the shape {tuple(found)}"
                raise InputError(
                    f"TensorRT {tensorrt} misreads node {node.name!r} ({node.op}): it gives "
                    f"{tensor!r} {shape}, where the model has {wanted}. Its engine would compute "
                    "something else. Export that layer in another way, or with an older opset."
                )


def _fits(found: Sequence[int] | None, wanted: Sequence[int]) -> bool:
    """Return whether two shapes agree. A size of -1 is one that TensorRT leaves to run time."""
    if found is None or len(found) != len(wanted):
        return False
    return all(size in (-1, expected) for size, expected in zip(found, wanted, strict=True))
