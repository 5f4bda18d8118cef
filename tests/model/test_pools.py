"""ONNX Runtime, like PyTorch, leaves out a window that would start in the padding."""

import random

import onnx
import onnxruntime
import pytest

from tests.model.nodes import assert_same_outputs, floats, one_node, prepared


@pytest.mark.parametrize("seed", range(24))
def test_a_pool_that_rounds_up_keeps_its_size_and_values(tmp_path, seed):
    rng = random.Random(seed)
    op, extra = rng.choice(
        [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
    )
    shape = (1, 2, rng.choice([5, 7]), rng.randint(5, 8))
    window = {"kernel_shape": [2, rng.choice([2, 3])], "strides": [2, 2], "pads": [1] * 4}
    opset = rng.choice([19, 20, 22])
    model = one_node(op, shape=shape, opset=opset, ceil_mode=1, **window, **extra)
    graph = prepared(model, tmp_path)
    (expected,) = onnxruntime.InferenceSession(tmp_path / "source.onnx").run(
        None, {"x": floats(*shape)}
    )
    assert graph.tensors["y_result0"].shape == expected.shape
    # Opset 17's inference counts windows as TensorRT does, and must now agree with the graph.
    onnx.checker.check_model(tmp_path / "prepared.onnx", full_check=True)
    assert_same_outputs(graph, tmp_path)


def test_a_size_that_is_read_from_such_a_pool_is_folded_rightly(tmp_path):
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4}
    model = one_node("MaxPool", shape=(1, 2, 5, 5), ceil_mode=1, **window)
    model.graph.node[-1].CopyFrom(onnx.helper.make_node("Shape", ["result0"], ["size"]))
    model.graph.node.append(onnx.helper.make_node("Reshape", ["result0", "size"], ["y_result0"]))
    graph = prepared(model, tmp_path)
    assert graph.tensors["y_result0"].shape == (1, 2, 3, 3)
