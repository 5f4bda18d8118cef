"""Running a model on the host's processor, in ONNX Runtime."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnxruntime

from dlasplit_spaces.errors import DlasplitError, InputError
from dlasplit_spaces.samples.records import Arrays


def open_session(model: Path | bytes) -> Any:
    """It rounds wherever the graph says, and nowhere else."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.add_session_config_entry("session.disable_double_qdq_remover", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def run_on_host(model: Path | bytes, batches: Iterable[Arrays]) -> Iterator[Arrays]:
    with host_errors():
        session = open_session(model)
        names = [output.name for output in session.get_outputs()]
        for batch in batches:
            yield dict(zip(names, session.run(None, batch), strict=True))


@contextmanager
def host_errors() -> Iterator[None]:
    try:
        yield
    except (DlasplitError, OSError, MemoryError):
        raise
    except Exception as error:  # ONNX Runtime's have no common class
        cause = str(error).strip().partition("\n")[0].rpartition(" : ")[2][:300].rstrip(".")
        raise InputError(
            f"ONNX Runtime cannot run this model on the samples: {cause}. If it needs a TensorRT "
            "plugin, cut that part off, or give --calib a calibration cache and no samples."
        ) from error
