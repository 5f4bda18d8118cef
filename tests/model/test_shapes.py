import pytest

from dlasplit import InputError
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.model.nodes import one_node, prepared
from tests.support.models import classifier


def baked(*target):
    """A convolution and a Reshape whose target was written for one image of 8x8."""
    net = OnnxBuilder()
    model = net.model(net.reshape(net.conv(net.input("x", 1, 3, 8, 8), 4), *target))
    model.graph.output[0].type.tensor_type.shape.dim.add(dim_value=1)
    return model


@pytest.mark.parametrize("name", ["images", ""])
@pytest.mark.parametrize("size", [1, 64])
def test_a_shape_overrules_the_exported_size(tmp_path, name, size):
    graph = prepared(classifier(size=size), tmp_path, shapes={name: (2, 3, 32, 48)})
    assert graph.tensors["/stem/Conv_output_0"].shape == (2, 64, 16, 24)
    assert graph.tensors[graph.outputs[0]].shape == (2, 10)


@pytest.mark.parametrize(
    ("model", "shape", "cause"),
    [
        (classifier(), (1, 1, 64, 64), "weights are for 3 channels, and it gets 1"),
        (classifier(), (3, 64, 64), "Give 4 sizes"),
        (baked(1, 4, 64), (1, 3, 16, 16), r"reshapes \(1, 4, 16, 16\) to \(1, 4, 64\)"),
        (baked(1, 4, -1), (2, 3, 8, 8), "sizes for 1x3x8x8 built in"),
        (baked(-1, 256), (1, 3, 16, 16), "would be 4x256"),
        (one_node("MaxPool", kernel_shape=[5, 5]), (1, 4, 3, 3), "window is larger"),
    ],
)
def test_a_size_that_the_graph_does_not_allow_is_refused(tmp_path, model, shape, cause):
    with pytest.raises(InputError, match=cause):
        prepared(model, tmp_path, shapes={"": shape})


def test_a_resize_that_keeps_the_exported_size_is_named(tmp_path, caplog):
    prepared(one_node("Resize", None, None, [1, 4, 12, 10]), tmp_path, shapes={"x": (1, 4, 8, 8)})
    assert "it will still resize to the size in the file" in caplog.text


def test_a_batch_that_a_reshape_makes_up_is_refused_though_the_output_declares_no_size(tmp_path):
    model = baked(-1, 256)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    with pytest.raises(InputError, match="would be 4x256"):
        prepared(model, tmp_path, shapes={"": (1, 3, 16, 16)})


@pytest.mark.parametrize(
    ("model", "is_named"),
    [
        (one_node("Slice", [0], [6], [2], [2]), True),
        (one_node("AveragePool", kernel_shape=[6, 5]), True),
        (one_node("Slice", [0], [2**62], [2], [2]), False),
        (one_node("Slice", [0], [3], [2]), False),
    ],
)
def test_a_node_that_no_longer_covers_its_axis_is_named(tmp_path, caplog, model, is_named):
    prepared(model, tmp_path, shapes={"x": (1, 4, 12, 10)})
    assert ("it covered a whole axis" in caplog.text) == is_named


def test_a_shape_needs_its_name_where_there_are_several_inputs(tmp_path):
    net = OnnxBuilder()
    model = net.model(net.op("Add", net.input("a", "n", 8), net.input("b", "n", 8)))
    with pytest.raises(InputError, match=r"inputs are 'a', 'b'\. Name one"):
        prepared(model, tmp_path, shapes={"": (1, 8)})
