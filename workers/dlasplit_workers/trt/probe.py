"""Asking TensorRT's parser about a model before any engine is built."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from dlasplit_spaces.errors import RunError
from dlasplit_workers.board import LOG_FILE, Workload
from dlasplit_workers.trt.child import Children
from dlasplit_workers.trt.failures import last_words, raise_unless_plans_fault
from dlasplit_workers.trt.recipe import node_entry
from dlasplit_workers.trt.stack import START_TIMEOUT_S, Stack


def probe_model(children: Children, stack: Stack, workload: Workload) -> Mapping[str, str]:
    """Return the nodes that the DLA refuses, each with TensorRT's reason if it gives one."""
    request = {
        "model": str(workload.model),
        "nodes": [node_entry(node) for node in workload.graph.nodes],
        "dla_core": workload.dla_core,
    }
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
        log = Path(folder, LOG_FILE)
        ending = children.run(stack.python, "probe", request, log, START_TIMEOUT_S)
        raise_unless_plans_fault(ending, log.parent)
        if ending.reply is None or "error" in ending.reply:
            cause = ending.reply["error"] if ending.reply else last_words(ending, log)
            raise RunError(
                f"TensorRT failed while reading the model: {cause} "
                "See whether `trtexec --onnx=MODEL` can read it."
            )
    return dict(ending.reply["refusals"])
