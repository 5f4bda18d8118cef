"""A detector whose ends are cut off, built for this machine's GPU with INT8 `chw32` I/O.

TensorRT's Python must have ONNX Runtime, which the bundle's loader runs the ends in.
"""

import subprocess

import numpy as np
import pytest

import dlasplit
from dlasplit import Goal
from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.trt.environment import find_environment
from tests.support.models import save
from tests.support.yolo import small_yolo

pytestmark = pytest.mark.hardware

SPACE = """
cut_ends: true
precisions: [int8]
build:
  io_formats: [chw32]
  tactic_sources: [edge_mask_convolutions, jit_convolutions]
"""
PLAN = "default: gpu:int8\nrewrites: [division, cut-ends]\nbuild: {inputs: chw32, outputs: chw32}"
CALLER = """
import numpy as np
from load_engine import Engine
with Engine("model.engine") as engine:
    print([engine.engine.get_tensor_format(n).name for n in (*engine.inputs, *engine.outputs)])
    np.savez("found.npz", **engine({"images": np.load("image.npy")}))
"""


def test_the_joined_loader_gives_what_onnx_runtime_does(tmp_path):
    model, study = save(small_yolo(is_channels_last=True), tmp_path), tmp_path / "study"
    images = np.random.default_rng(0).random((17, 1, 64, 64, 3), np.float32)
    np.save(samples := tmp_path / "samples.npy", images[1:])
    (space := tmp_path / "space.yaml").write_text(SPACE)
    (plan := tmp_path / "plan.yaml").write_text(PLAN)
    goal = Goal(min_dla_share=0)
    best = dlasplit.search(
        model, study, space=space, calib=samples, goal=goal, start_from=plan, trials=1
    ).best
    assert "cut-ends" in best.rewrites
    dlasplit.export(study, out := tmp_path / "out")

    python = find_environment(LocalMachine()).python
    subprocess.run([python, out / "load_engine.py"], check=True)
    np.save(out / "image.npy", images[0])
    formats = subprocess.check_output([python, "-c", CALLER], cwd=out, text=True)
    (expected,) = run_on_host(model, [{"images": images[0]}])
    error = drift(dict(np.load(out / "found.npz")), expected)
    print(formats, error, best.drift, best.latency_ms, best.ends_ms)
    assert formats.count("CHW32") == 5 and error < 0.05
