"""Running the runner's own parsing and building on TensorRT-RTX, which needs no GPU for that.

It has the API of TensorRT 11. As a program, this module answers the requests on its input.
"""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

BINDINGS = "tensorrt_rtx_bindings"
WORKERS = Path(__file__).parents[2] / "workers/dlasplit_workers/trt"


def is_installed():
    return importlib.util.find_spec(BINDINGS) is not None


def build_all(inputs):
    """Build each `BuildInput`, and return its parsed layers and the reply of the task `build`."""
    requests = json.dumps([{**given.files, "plan": given.plan} for given in inputs], default=str)
    done = subprocess.run(
        [sys.executable, "-I", __file__], input=requests, capture_output=True, text=True
    )
    errors = [line for line in done.stdout.splitlines() if "[E]" in line]
    assert not done.returncode, "\n".join([*errors[-5:], done.stderr[-2000:]])
    return json.loads(done.stdout.splitlines()[-1])


def _answer(runner, request):
    model, weights = Path(request["model"]), request["weights"] and Path(request["weights"])
    engine = model.with_suffix(".engine")
    reply = runner.build(**request, engine=engine, timing_cache=model.with_suffix(".cache"))
    network = runner.build_engine.parse(model, request["plan"], runner._LOGGER, weights)
    writers = {tensor.name: layer for layer in network.layers for tensor in layer.outputs}

    def source(tensor):
        """The kind of layer that a tensor comes from, behind any reshapes of the parser's."""
        writer = writers.get(tensor.name)
        is_helper = writer and writer.kind == "SHUFFLE" and "[ONNX" not in writer.handle.metadata
        return source(writer.inputs[0]) if is_helper else writer and writer.kind

    layers = [
        {
            "name": layer.handle.name,
            "kind": layer.kind,
            "node": layer.node,
            "works": layer.works,
            "metadata": layer.handle.metadata,
            "sources": list(map(source, layer.inputs)),
            "types": [tensor.dtype.name for tensor in layer.outputs],
        }
        for layer in network.layers
    ]
    return {"layers": layers, "bytes": engine.stat().st_size, **reply}


if __name__ == "__main__":
    sys.modules["tensorrt"] = importlib.import_module(BINDINGS)
    sys.path.append(str(WORKERS))
    tasks = importlib.import_module("runner.tasks")
    tasks.build_engine.check_version()
    answers = [_answer(tasks, request) for request in json.load(sys.stdin)]
    print("\n" + json.dumps(answers))
