import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from dlasplit import InputError
from dlasplit_spaces.model import read
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.zoo.detector import detector
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.models import classifier, real_export, save


def prepared(model, folder, shapes=None):
    return prepare(save(model, folder), folder / "out.onnx", shapes)


def outputs(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def test_counts_the_arithmetic_of_convolutions_and_dense_layers(tmp_path):
    graph = prepared(classifier(blocks=1), tmp_path)
    assert graph.macs == 32 * 32 * 64 * 9 * (3 + 64 + 64) + 64 * 10


def test_folds_shape_arithmetic_and_computed_weights_without_changing_the_result(tmp_path):
    net = OnnxBuilder()
    x = net.input("x", "batch", 4, 8, 8)
    weights = net.op("Mul", net.weights(4, 4, 1, 1), net.constant(2.0))
    y = net.op("Conv", x, weights)
    batch = net.op("Gather", net.op("Shape", y), net.constant([0]))
    flat = net.op("Reshape", y, net.op("Concat", batch, net.constant([-1]), axis=0))

    graph = prepared(net.model(flat), tmp_path, {"x": (2, 4, 8, 8)})

    assert [node.op for node in graph.nodes] == ["Conv", "Reshape"]
    assert graph.tensors[flat].shape == (2, 256)
    before, after = (
        outputs(tmp_path / f, x=noise(2, 4, 8, 8)) for f in ("source.onnx", "out.onnx")
    )
    np.testing.assert_allclose(after, before, rtol=1e-6)


def test_gives_unnamed_and_repeated_nodes_names_of_their_own(tmp_path):
    model = classifier()
    for index, node in enumerate(model.graph.node):
        node.name = ["", "same", "same_2", "two\nlines"][index % 4]
    graph = prepared(model, tmp_path)
    names = [node.name for node in graph.nodes]
    assert len(set(names)) == len(names) == len(model.graph.node)
    assert all(name.isprintable() and name for name in names)
    assert names == [node.name for node in onnx.load(tmp_path / "out.onnx").graph.node]


def test_a_named_dimension_given_once_holds_for_every_input(tmp_path):
    net = OnnxBuilder()
    a, b = net.input("a", "n", 8), net.input("b", "n", 8)
    graph = prepared(net.model(net.op("Add", a, b), net.op("Mul", a, b)), tmp_path, {"a": (3, 8)})
    assert [graph.tensors[name].shape for name in (*graph.inputs, *graph.outputs)] == [(3, 8)] * 4


def test_external_weights_end_up_inside_the_prepared_model(tmp_path):
    whole = save(classifier(), tmp_path, "whole.onnx")
    onnx.save(classifier(), tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    prepare(tmp_path / "m.onnx", tmp_path / "out.onnx")
    (tmp_path / "m.data").unlink()
    images = noise(1, 3, 64, 64)
    after = outputs(tmp_path / "out.onnx", images=images)
    np.testing.assert_array_equal(after, outputs(whole, images=images))
    with pytest.raises(InputError, match=r"m\.data, which is missing"):
        prepare(tmp_path / "m.onnx", tmp_path / "out.onnx")


def test_a_plugin_operator_is_kept(tmp_path):
    model = classifier()
    model.graph.node[1].op_type, model.graph.node[1].domain = "Special", "acme"
    model.opset_import.append(helper.make_opsetid("acme", 1))
    assert prepared(model, tmp_path).nodes[1].op == "acme.Special"


def test_the_built_in_detector_runs_and_stays_finite(tmp_path):
    graph = prepared(detector(), tmp_path)
    (name,) = graph.inputs
    results = outputs(tmp_path / "out.onnx", **{name: noise(*graph.tensors[name].shape)})
    assert [r.shape for r in results] == [graph.tensors[name].shape for name in graph.outputs]
    assert all(np.isfinite(result).all() for result in results)


@pytest.mark.parametrize(("name", "gmacs"), [("resnet18", 1.81), ("yolov8n", 4.37)])
def test_real_exports_have_their_published_arithmetic(tmp_path, name, gmacs):
    graph = prepared(real_export(name), tmp_path)
    assert graph.macs / 1e9 == pytest.approx(gmacs, rel=0.01)
    assert all(tensor.shape is not None for tensor in graph.tensors.values())


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"", "is empty"),
        (b"hello", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"PK\x03\x04rest", "PyTorch checkpoint"),
        (b"\n<!DOCTYPE html>", "web page"),
    ],
)
def test_other_files_are_named_for_what_they_are(tmp_path, content, advice):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match=advice):
        prepare(tmp_path / "m.onnx", tmp_path / "out.onnx")


def test_a_model_cut_short_anywhere_is_refused(tmp_path):
    data = classifier(blocks=1).SerializeToString()
    for length in (*range(1, len(data), len(data) // 50), len(data) - 1):
        (tmp_path / "m.onnx").write_bytes(data[:length])
        with pytest.raises(InputError, match="cut short"):
            prepare(tmp_path / "m.onnx", tmp_path / "out.onnx")


@pytest.mark.parametrize(
    ("shapes", "advice"),
    [
        ({}, "--shape images=1x3x64x64"),
        ({"image": (1, 3, 64, 64)}, "inputs are 'images'"),
        ({"images": (0, 3, 64, 64)}, "1 or more"),
    ],
)
def test_a_wrong_or_missing_shape_says_what_to_give(tmp_path, shapes, advice):
    with pytest.raises(InputError, match=advice):
        prepared(classifier(batch="batch"), tmp_path, shapes)


def test_weights_outside_the_models_folder_are_refused(tmp_path):
    model = classifier()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="../elsewhere.bin")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside its own folder"):
        prepare(tmp_path / "m.onnx", tmp_path / "out.onnx")


def test_the_limits_on_size_and_nodes_are_stated(tmp_path, monkeypatch):
    with (tmp_path / "huge.onnx").open("wb") as sparse:
        sparse.truncate(read.MAX_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 2 GB"):
        prepare(tmp_path / "huge.onnx", tmp_path / "out.onnx")
    monkeypatch.setattr(read, "MAX_NODES", 5)
    with pytest.raises(InputError, match="15 nodes, and the limit is 5"):
        prepared(classifier(), tmp_path)
