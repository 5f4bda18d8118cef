"""Each kind of lowering on this machine's own TensorRT, with ONNX Runtime as the reference."""

import numpy as np
import onnxruntime
import pytest

from dlasplit import InputError
from dlasplit_spaces.accuracy.batches import read_batches, write_batches
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.plan import BuildOptions, Choice, Plan
from dlasplit_spaces.versions import parse_version
from dlasplit_workers.board import OUTPUTS_FILE, Job, Measurement, Workload
from dlasplit_workers.trt.board import TensorRTBoard
from dlasplit_workers.trt.child import Children
from dlasplit_workers.trt.stack import find_stack
from tests.model.nodes import LOWERED, floats, prepared
from tests.support.models import gate, workload_of

pytestmark = pytest.mark.hardware

OPTIONS = BuildOptions(tactic_sources=("edge_mask_convolutions", "jit_convolutions"))


@pytest.fixture(scope="module")
def board():
    return TensorRTBoard()


@pytest.fixture(scope="module")
def tensorrt():
    return parse_version(find_stack(Children()).tensorrt)


@pytest.mark.parametrize("case", LOWERED)
def test_a_lowered_node_builds_and_computes_what_the_original_does(board, tensorrt, tmp_path, case):
    graph, model = prepared(LOWERED[case], tmp_path, tensorrt), tmp_path / "prepared.onnx"
    feed = {"x": floats(*graph.tensors["x"].shape)}
    write_batches(samples := tmp_path / "samples.npz", [feed])
    workload = Workload(graph=graph, model=model, model_sha256=sha256(model), samples=samples)
    plan = Plan(dict.fromkeys(graph.named, Choice("gpu", "fp32")), OPTIONS, automatic=True)
    outcome = board.measure(Job(workload=workload, plan=plan, folder=tmp_path))
    assert isinstance(outcome, Measurement), outcome
    (found,) = read_batches(tmp_path / OUTPUTS_FILE)
    expected = onnxruntime.InferenceSession(tmp_path / "source.onnx").run(list(found), feed)
    for ours, theirs in zip(found.values(), expected, strict=True):
        # From Ampere on, TensorRT multiplies FP32 matrices with a mantissa of ten bits.
        np.testing.assert_allclose(ours, theirs, rtol=1e-2, atol=5e-3)


def test_the_probe_stops_a_mean_that_was_not_lowered(board, tensorrt, tmp_path):
    if tensorrt >= (10, 0):
        pytest.skip("this release reads the axes")
    with pytest.raises(InputError, match=r"misreads node '/ReduceMean'.*\(1, 1, 1, 1\)"):
        board.probe(workload_of(gate(), tmp_path))
