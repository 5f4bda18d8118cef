import numpy as np
import onnx
import pytest

from tests.model.nodes import IMAGE, assert_same_outputs, one_node, prepared

LAST = 2**63 - 1

IDLE = {
    "pad": one_node("Pad", [0] * 8),
    "old pad": one_node("Pad", pads=[0] * 8, opset=10),
    "tile": one_node("Tile", [1] * 4),
    "slice": one_node("Slice", [0, 0], [LAST, 5], [1, 3], [1, 1]),
    "old slice": one_node("Slice", starts=[0], ends=[9], opset=9),
    "split": one_node("Split", [4], axis=1),
    "reshape": one_node("Reshape", [0, 4, -1, 5]),
    "expand": one_node("Expand", [1, 1]),
    "flatten": one_node("Flatten", shape=(2, 3)),
    "transpose": one_node("Transpose", perm=[0, 1, 2, 3]),
    "transpose of ones": one_node("Transpose", perm=[0, 1, 3, 2], shape=(1, 4, 1, 1)),
    "gather": one_node("Gather", range(4), axis=1),
    "add": one_node("Add", np.zeros((4, 1, 1))),
    "divide": one_node("Div", 1.0),
    "sum": one_node("Sum"),
    "pool": one_node("AveragePool", kernel_shape=[1, 1]),
    "mean of one": one_node("ReduceMean", [2, 3], shape=(1, 4, 1, 1)),
    "resize": one_node("Resize", None, [1.0] * 4, mode="linear"),
    "resize to size": one_node("Resize", None, None, IMAGE),
    "clip": one_node("Clip"),
    "old dropout": one_node("Dropout", ratio=0.5, opset=10),
}

BUSY = {
    "shift": one_node("Pad", [0, 0, 1, 0, 0, 0, -1, 0]),
    "reversal": one_node("Slice", [-1], [-LAST], [3], [-1]),
    "square transpose": one_node("Transpose", shape=(3, 3)),
    "shuffle": one_node("Gather", [1, 0, 2, 3], axis=1),
    "broadcast": one_node("Add", np.zeros((2, 1, 1, 1))),
    "nearly one": one_node("Mul", [1, 1, 1, 1, 1.001]),
    "padded pool": one_node("MaxPool", kernel_shape=[3, 3], pads=[1] * 4),
    "magnitude": one_node("ReduceL2", [2, 3], shape=(1, 4, 1, 1)),
    "stretch": one_node("Resize", None, [1, 1, 1.1, 1.1], mode="linear"),
    "bound": one_node("Clip", 0.0),
    "cast": one_node("Cast", to=onnx.TensorProto.INT32),
}


@pytest.mark.parametrize("case", IDLE)
def test_a_node_that_does_nothing_is_removed(tmp_path, case):
    graph = prepared(IDLE[case], tmp_path)
    assert list(graph.named) == ["first", "after_result0"]
    assert_same_outputs(graph, tmp_path)


@pytest.mark.parametrize("case", BUSY)
def test_a_node_that_only_looks_idle_stays(tmp_path, case):
    graph = prepared(BUSY[case], tmp_path)
    assert "it" in graph.named
    assert_same_outputs(graph, tmp_path)


@pytest.mark.parametrize(
    ("mask", "is_removed"), [([False] * 5, True), ([False] * 4 + [True], False)]
)
def test_a_mask_that_hides_nothing_is_removed(tmp_path, mask, is_removed):
    model = one_node("Where", mask, 0.0)
    model.graph.node[1].input[:] = ["constant0", "constant1", "before"]
    graph = prepared(model, tmp_path)
    assert ("it" not in graph.named) == is_removed
    assert_same_outputs(graph, tmp_path)


def test_an_output_keeps_its_name_when_its_node_goes(tmp_path):
    model = one_node("Pad", [0] * 8)
    model.graph.output[0].name = "result0"
    graph = prepared(model, tmp_path)
    assert [(node.name, node.outputs) for node in graph.nodes] == [("first", ("result0",))]
    assert_same_outputs(graph, tmp_path)


def test_a_node_between_two_outputs_stays(tmp_path):
    model = one_node("Pad", [0] * 8)
    model.graph.output[0].name = "result0"
    model.graph.output.add(name="before")
    graph = prepared(model, tmp_path)
    assert graph.outputs == ("result0", "before") and "it" in graph.named
    assert_same_outputs(graph, tmp_path)
