"""Each kind of lowering on this machine's own TensorRT, with ONNX Runtime as the reference."""

import onnx
import onnxruntime
import pytest

from dlasplit import InputError
from dlasplit_spaces.accuracy.batches import read_batches, write_batches
from dlasplit_spaces.accuracy.error import relative_error
from dlasplit_spaces.plan import BuildOptions, Choice, Plan
from dlasplit_spaces.versions import parse_version
from dlasplit_workers.board import OUTPUTS_FILE, Job, Measurement
from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.trt.board import TensorRTBoard
from dlasplit_workers.trt.environment import find_environment
from tests.model.nodes import LOWERED, floats, prepared
from tests.support.models import gate, workload_of

pytestmark = pytest.mark.hardware

OPTIONS = BuildOptions(tactic_sources=("edge_mask_convolutions", "jit_convolutions"))


@pytest.fixture(scope="module")
def board():
    return TensorRTBoard()


@pytest.fixture(scope="module")
def tensorrt():
    return parse_version(find_environment(LocalMachine()).tensorrt)


@pytest.mark.parametrize("case", LOWERED)
def test_a_lowered_node_builds_and_computes_what_the_original_does(board, tensorrt, tmp_path, case):
    """Each has its own build. In one model, TensorRT 8.5 fuses unrelated cases and then fails."""
    graph = prepared(LOWERED[case], tmp_path, tensorrt)
    feed = {"x": floats(*graph.tensors["x"].shape)}
    expected = onnxruntime.InferenceSession(tmp_path / "source.onnx").run(graph.outputs, feed)
    found = outputs_of(board, onnx.load(tmp_path / "prepared.onnx"), feed, tmp_path / "build")
    for name, array in zip(graph.outputs, expected, strict=True):
        # From Ampere on, TensorRT multiplies FP32 matrices with a mantissa of ten bits.
        assert relative_error(found[name], array) <= 2e-3, name


def outputs_of(board, model, feed, folder):
    folder.mkdir()
    write_batches(folder / "samples.npz", [feed])
    workload = workload_of(model, folder, samples=folder / "samples.npz")
    board.probe(workload)
    plan = Plan(dict.fromkeys(workload.graph.named, Choice("gpu", "fp32")), OPTIONS, automatic=True)
    outcome = board.measure(Job(workload=workload, plan=plan, folder=folder))
    assert isinstance(outcome, Measurement), outcome
    return next(read_batches(folder / OUTPUTS_FILE))


def test_the_probe_stops_a_mean_that_was_not_lowered(board, tensorrt, tmp_path):
    if tensorrt >= (10, 0):
        pytest.skip("this release reads the axes")
    with pytest.raises(InputError, match=r"misreads node '/ReduceMean'.*\(1, 1, 1, 1\)"):
        board.probe(workload_of(gate(), tmp_path))
