"""ResNet-18 in opset 20, searched on this machine's own TensorRT with the guided sampler.

Where there is a DLA, the search splits the model. Elsewhere it searches precisions alone.
"""

import json
import subprocess

import numpy as np
import onnxruntime
import pytest

import dlasplit
from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.trt.environment import find_environment
from tests.support.commands import run, start, wait_for
from tests.support.models import as_default_export, resnet18, save

pytestmark = pytest.mark.hardware

PATIENCE_S = 3600

# The last stage is pinned to FP16 and the second to INT8, so every searched plan is mixed.
SPACE = """
layers:
  - {module: layer2*, precision: int8}
  - {module: layer4*, precision: fp16}
build:
  tactic_sources: [edge_mask_convolutions, jit_convolutions]
"""

RUN_ENGINE = """
import sys, numpy as np
from load_engine import Engine
with Engine(sys.argv[1], dla_core=0) as engine:
    (logits,) = engine({"images": np.load(sys.argv[2])}).values()
np.save(sys.argv[3], logits)
"""


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """A study that was killed in its third build, and resumed."""
    folder = tmp_path_factory.mktemp("hardware")
    study = folder / "study"
    model = save(as_default_export(resnet18()), folder)
    batches = np.random.default_rng(0).standard_normal((8, 1, 3, 224, 224), np.float32)
    np.save(folder / "images.npy", batches[0])
    np.save(folder / "samples.npy", batches)
    (folder / "space.yaml").write_text(SPACE)
    flags = [
        *("--board", "local", "--space", folder / "space.yaml"),
        *("--calib", folder / "samples.npy", "--trials", 6),
        *("--min-dla-share", 0.1 if find_environment(LocalMachine()).dla_cores else 0),
    ]
    process = start("search", model, "--study", study, *flags)
    before = wait_for(
        study, lambda s: s.trials.complete > 1 and s.trials.running, process, PATIENCE_S
    )
    process.kill()
    process.wait()
    resumed = run("resume", study, timeout=PATIENCE_S)
    print(resumed.err, resumed.out)
    assert resumed.status == 0
    return folder, before, dlasplit.status(study)


def error_against_onnx_runtime(engine, folder):
    """The relative L2 error of an engine's logits, run by its bundle's loader."""
    files = [engine, folder / "images.npy", folder / "logits.npy"]
    subprocess.run(
        [find_environment(LocalMachine()).python, "-c", RUN_ENGINE, *files],
        cwd=engine.parent,
        check=True,
    )
    session = onnxruntime.InferenceSession(folder / "source.onnx")
    (expected,) = session.run(None, {"images": np.load(folder / "images.npy")})
    error = np.linalg.norm(np.load(folder / "logits.npy") - expected) / np.linalg.norm(expected)
    print(f"{engine.parent.name}/{engine.name}: relative error {error:.5f}")
    return error


def test_the_killed_search_lost_nothing(bench):
    _, before, after = bench
    assert (after.simulated, after.trials.failed, after.trials.interrupted) == (False, 0, 0)
    assert after.trials.complete > before.trials.complete
    assert all(
        after.baselines[name].trial == baseline.trial for name, baseline in before.baselines.items()
    )
    assert after.best.timings == 3 and 0 < after.best.drift < 0.05


def test_the_fp16_engine_loads_rebuilds_and_agrees_with_onnx_runtime(bench):
    folder, _, summary = bench
    out = folder / "fp16"
    baseline = summary.baselines.get("fallback-fp16", summary.baselines["gpu-fp16"])
    dlasplit.export(folder / "study", out, trial=baseline.trial)
    assert error_against_onnx_runtime(out / "model.engine", folder) < 0.01
    rebuild = [
        find_environment(LocalMachine()).python,
        out / "build_engine.py",
        "--out",
        out / "rebuilt.engine",
    ]
    subprocess.run(rebuild, check=True)
    assert error_against_onnx_runtime(out / "rebuilt.engine", folder) < 0.01
    subprocess.run([rebuild[0], out / "load_engine.py", out / "rebuilt.engine"], check=True)


def test_a_mixed_plans_convolutions_read_back_as_asked(bench):
    folder, _, summary = bench
    out = folder / "mixed"
    exported = dlasplit.export(folder / "study", out, trial=summary.trials.complete - 1)
    assert exported.predicted_latency_ms  # only the guided sampler predicts
    layers = json.loads((out / "plan.json").read_text())["layers"]
    convolutions = [layer for layer in layers if layer["op"] == "Conv"]
    assert {layer["asked"].split(":")[1] for layer in convolutions} == {"fp16", "int8"}
    assert [layer for layer in convolutions if layer["asked"] != layer["actual"]] == []
    assert error_against_onnx_runtime(out / "model.engine", folder) < 0.1
