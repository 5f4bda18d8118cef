"""That this machine's TensorRT computes a rewritten detector as ONNX Runtime does the original."""

from dataclasses import replace

import numpy as np
import pytest

from dlasplit_spaces.accuracy.batches import read_batches, write_batches
from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.plan import BuildOptions
from dlasplit_spaces.rewrites.apply import rewrite_model
from dlasplit_spaces.rewrites.catalog import REWRITES
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_workers.board import OUTPUTS_FILE, Job, Measurement
from dlasplit_workers.trt.board import TensorRTBoard
from tests.support.models import workload_of
from tests.support.typed import plan_of
from tests.support.yolo import decoded

pytestmark = pytest.mark.hardware

OPTIONS = BuildOptions(tactic_sources=("edge_mask_convolutions", "jit_convolutions"))


def detector():
    net = OnnxBuilder()
    mean = net.constant(np.reshape([0.4, 0.5, 0.6], (1, 3, 1, 1)))
    x = net.conv(net.op("Sub", net.input("images", 1, 3, 16, 16), mean), 8, 3)
    x = net.op("Mul", x, net.op("ReduceMean", net.op("Pow", x, net.constant(2.0)), axes=[1]))
    x = net.op("MatMul", net.op("Transpose", x, perm=[0, 2, 3, 1]), net.weights(8, 8))
    x = net.op("Transpose", net.op("HardSigmoid", x), perm=[0, 3, 1, 2])
    return net.model(decoded(net, [x, net.conv(x, 8, 3, stride=2)], [(16, 16), (8, 8)]))


def test_the_rewritten_engine_gives_the_original_outputs(tmp_path):
    workload = workload_of(detector(), tmp_path)
    batch = {"images": np.random.default_rng(0).random((1, 3, 16, 16), np.float32)}
    write_batches(samples := tmp_path / "samples.npz", [batch])
    (expected,) = run_on_host(workload.model, [batch])
    graph, applied = rewrite_model(workload.model, workload.graph, REWRITES)
    used = {step.rewrite for step in applied}
    assert used >= {"normalization", "square", "channel-mean", "linear", "yolo-decode", "scale"}
    workload = replace(workload, graph=graph, samples=samples)
    plan = replace(plan_of(workload, "gpu:fp32"), options=OPTIONS)
    (folder := tmp_path / "job").mkdir()
    found = TensorRTBoard().measure(Job(workload=workload, plan=plan, folder=folder))
    assert isinstance(found, Measurement), found
    print(error := drift(next(read_batches(folder / OUTPUTS_FILE)), expected))
    assert error < 5e-3
