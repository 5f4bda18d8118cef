"""Running a model on the host's processor, in ONNX Runtime."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from dlasplit_spaces import onnx_runtime
from dlasplit_spaces.errors import DlasplitError, InputError
from dlasplit_spaces.samples.records import Arrays


def load_wide(model: Path) -> onnx.ModelProto:
    """Load a model with every FP16 tensor widened to FP32, as a half-precision export needs."""
    loaded = onnx.load(model)
    graphs = [loaded.graph]
    for graph in graphs:
        attributes = [attribute for node in graph.node for attribute in node.attribute]
        graphs += (attribute.g for attribute in attributes if attribute.HasField("g"))
        constants = [attribute.t for attribute in attributes if attribute.HasField("t")]
        for tensor in (*graph.initializer, *constants):
            if tensor.data_type == TensorProto.FLOAT16:
                wide = numpy_helper.to_array(tensor).astype(np.float32)
                tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
                value.type.tensor_type.elem_type = TensorProto.FLOAT
        for attribute in attributes:
            if attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT16:
                attribute.i = TensorProto.FLOAT
    return loaded


def widened(batch: Arrays) -> Arrays:
    """Return a batch with its FP16 arrays converted to FP32."""
    return {n: a.astype(np.float32) if a.dtype == np.float16 else a for n, a in batch.items()}


def open_session(model: Path | bytes, *, is_optimized: bool = False) -> Any:
    """Open an ONNX Runtime session that rounds wherever the graph says, and nowhere else.

    With `is_optimized` it is as fast as by default instead, for a model that is to be timed.
    """
    onnxruntime = onnx_runtime.load()
    options = onnxruntime.SessionOptions()
    # By default ONNX Runtime pins a thread to each core, and prints an error for every core
    # that is offline or outside this process's share.
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    options.log_severity_level = 4
    if not is_optimized:
        options.enable_cpu_mem_arena = False
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.add_session_config_entry("session.disable_double_qdq_remover", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def run_on_host(model: Path | bytes, batches: Iterable[Arrays]) -> Iterator[Arrays]:
    """Yield the model's outputs for each batch. A file is widened to FP32, and bytes are not.

    Raises `InputError` if this model cannot be run, and `RunError` if ONNX Runtime cannot run any.
    """
    with host_errors():
        wide = load_wide(model).SerializeToString() if isinstance(model, Path) else model
        session = open_session(wide)
        names = [output.name for output in session.get_outputs()]
        for batch in batches:
            yield dict(zip(names, session.run(None, widened(batch)), strict=True))


@contextmanager
def host_errors() -> Iterator[None]:
    """Turn the errors of ONNX Runtime into an `InputError` with advice."""
    try:
        yield
    except (DlasplitError, OSError, MemoryError):
        raise
    except Exception as error:  # ONNX Runtime's errors have no common class
        cause = str(error).strip().partition("\n")[0].rpartition(" : ")[2][:300].rstrip(".")
        advice = "Check the samples' values"
        if re.search("not a registered|No Op registered|implementation for", cause):
            advice = (
                "A TensorRT plugin can be calibrated around only at the model's end: replace it"
            )
        raise InputError(
            f"ONNX Runtime cannot run this model on the samples: {cause}. "
            f"{advice}, or give --calib a calibration cache and no samples."
        ) from error
