import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

from dlasplit import InputError
from dlasplit_spaces.model.lowering import decompose
from dlasplit_spaces.model.prepare import prepare
from tests.model.nodes import (
    IMAGE,
    LINEAR,
    LOWERED,
    REDUCTIONS,
    assert_same_outputs,
    floats,
    one_node,
    prepared,
)
from tests.support.models import classifier, real_export, save

NOT_IN_8_5 = {"LayerNormalization", "GroupNormalization", "Gelu", "Mish", "IsInf", "CastLike"}

REFUSED = {
    "this operator": one_node("Det", shape=(2, 3, 3)),
    "antialiasing": one_node("Resize", None, [1, 1, 0.5, 0.5], antialias=1, **LINEAR),
    "dilation in a pool": one_node("MaxPool", kernel_shape=[2, 2], dilations=[2, 2]),
    "the reduction 'add'": one_node("ScatterND", [[0]], ..., reduction="add"),
    "its definition in opset 18, which TensorRT 10.0 has": one_node(
        "LpPool", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1
    ),
}


def operators(graph):
    return {node.op for node in graph.nodes}


@pytest.mark.parametrize("case", LOWERED)
def test_a_newer_operator_becomes_opset_17_and_computes_the_same(tmp_path, case, caplog):
    graph = prepared(LOWERED[case], tmp_path)
    assert graph.opset <= 17 and not operators(graph) & NOT_IN_8_5
    onnx.checker.check_model(tmp_path / "prepared.onnx", full_check=True)
    assert_same_outputs(graph, tmp_path)
    (changed,) = graph.changed
    assert changed.name == "it" and set(changed.parts) == {
        name for name in graph.named if name.startswith("it")
    }
    assert "without a check" not in caplog.text


@given(st.data())
def test_a_reduction_keeps_its_axes(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("reduction")
    axes = data.draw(st.lists(st.integers(-3, 3), min_size=1, unique_by=lambda axis: axis % 4))
    kind, opset = data.draw(st.sampled_from(REDUCTIONS)), data.draw(st.integers(18, 23))
    graph = prepared(one_node(f"Reduce{kind}", axes, opset=opset, shape=(2, 3, 4, 5)), folder)
    assert (graph.named["it"].attributes["axes"], graph.named["it"].inputs) == (
        tuple(axes),
        ("before",),
    )
    assert_same_outputs(graph, folder)


@pytest.mark.parametrize(
    ("case", "tensorrt", "opset", "kept"),
    [
        ("layer norm", (8, 6), 17, "LayerNormalization"),
        ("gelu", (8, 6), 17, None),
        ("gelu", (10, 3), 20, "Gelu"),
        ("mish", (10, 3), 18, "Mish"),
        ("wrap", (10, 3), 19, "Pad"),
        ("group norm", (10, 3), 17, None),
        ("attention", (10, 3), 17, None),
    ],
)
def test_an_operator_stays_for_the_releases_that_read_it(tmp_path, case, tensorrt, opset, kept):
    graph = prepared(LOWERED[case], tmp_path, tensorrt)
    assert graph.opset == opset
    assert (graph.named["it"].op if "it" in graph.named else None) == kept
    assert_same_outputs(graph, tmp_path)


def test_a_gelu_does_not_keep_a_grid_sample_in_the_opset_whose_modes_are_misread(tmp_path):
    model = one_node("GridSample", floats(1, 3, 3, 2))
    model.graph.node[0].op_type = "Gelu"
    graph = prepared(model, tmp_path, (10, 3))
    assert (graph.opset, graph.named["it"].attributes["mode"]) == (17, "bilinear")
    assert_same_outputs(graph, tmp_path)


def test_a_scatter_loses_the_default_attribute_that_jetpack_6_rejects(tmp_path):
    graph = prepared(one_node("ScatterND", [[0]], ..., reduction="none"), tmp_path, (10, 3))
    assert graph.named["it"].attributes == {}


def test_the_withdrawn_group_normalization_has_a_scale_for_each_group(tmp_path):
    scale, bias, x = floats(2), floats(2) + 1, floats(*IMAGE)
    prepared(one_node("GroupNormalization", scale, bias, num_groups=2, opset=18), tmp_path)
    (found,) = onnxruntime.InferenceSession(tmp_path / "prepared.onnx").run(None, {"x": x})
    groups = -x.reshape(2, -1)
    standard = (groups - groups.mean(1, keepdims=True)) / groups.std(1, keepdims=True)
    expected = standard * scale[:, None] + bias[:, None]
    np.testing.assert_allclose(found[0].ravel(), expected.ravel(), atol=1e-4)


def test_a_node_in_the_body_of_an_if_is_lowered_too(tmp_path):
    def branch(op):
        node = helper.make_node(op, ["before"], [f"{op}_out"], op.lower())
        return helper.make_graph([node], "body", [], [onnx.ValueInfoProto(name=f"{op}_out")])

    model = one_node("Neg")
    choice = [
        helper.make_node("ReduceMax", ["x"], ["most"], keepdims=0),
        helper.make_node("Cast", ["most"], ["flag"], to=onnx.TensorProto.BOOL),
        helper.make_node(
            "If", ["flag"], ["result0"], then_branch=branch("Gelu"), else_branch=branch("Mish")
        ),
    ]
    del model.graph.node[1]
    model.graph.node.extend(choice)
    graph = prepared(model, tmp_path)
    text = onnx.printer.to_text(onnx.load(tmp_path / "prepared.onnx"))
    assert graph.opset == 17 and "= Erf" in text and "= Gelu" not in text and "= Mish" not in text
    assert_same_outputs(graph, tmp_path)


def test_a_node_whose_weights_lie_in_another_file_is_checked(tmp_path, caplog):
    source = tmp_path / "source.onnx"
    model = one_node("LayerNormalization", floats(5), floats(5))
    onnx.save(model, source, save_as_external_data=True, size_threshold=0)
    graph = prepare(source, tmp_path / "prepared.onnx", None, lambda: (8, 5))
    assert "LayerNormalization" not in operators(graph) and "without a check" not in caplog.text


def test_a_pool_loses_the_indices_that_nothing_reads(tmp_path):
    model = one_node("MaxPool", kernel_shape=[2, 2])
    model.graph.node[1].output.append("indices")
    prepared(model, tmp_path)
    assert onnx.load(tmp_path / "prepared.onnx").graph.node[1].output == ["result0"]


def test_a_model_in_half_precision_stays_in_it(tmp_path):
    model = one_node("LayerNormalization", floats(5).astype(np.float16))
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    graph = prepared(model, tmp_path)
    assert {tensor.dtype for tensor in graph.tensors.values()} == {"float16"}
    assert "LayerNormalization" not in operators(graph)


@pytest.mark.parametrize("feature", REFUSED)
def test_what_cannot_be_lowered_is_named(tmp_path, feature):
    with pytest.raises(InputError, match=rf"TensorRT 8\.5 .* node 'it' \(\w+\) it lacks {feature}"):
        prepared(REFUSED[feature], tmp_path)


def test_a_board_that_names_no_release_is_refused_nothing(tmp_path):
    assert "Det" in operators(prepared(REFUSED["this operator"], tmp_path, None))


def test_a_decomposition_that_computes_something_else_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setitem(
        decompose._DECOMPOSITIONS, "Gelu", lambda node, new: new.op("Relu", node.inputs[0])
    )
    with pytest.raises(InputError, match=r"'it' \(Gelu\) it lacks this operator"):
        prepared(one_node("Gelu"), tmp_path)


@pytest.mark.parametrize("model", [classifier(), LOWERED["reduce Mean"]], ids=["16", "20"])
def test_no_board_is_asked_about_a_model_that_all_releases_read_alike(tmp_path, model):
    def ask():
        pytest.fail("The board was asked")

    assert prepare(save(model, tmp_path), tmp_path / "prepared.onnx", None, ask).opset <= 17


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["resnet18", "mobilenet_v3_small", "lraspp_mobilenet_v3_large", "convnext_atto"]
)
def test_the_default_exporters_models_are_lowered_for_jetpack_5(tmp_path, name):
    graph = prepared(real_export(f"opset20/{name}-opset20"), tmp_path)
    assert graph.opset == 17 and not operators(graph) & NOT_IN_8_5
    assert all("axes" in node.attributes for node in graph.nodes if node.op == "ReduceMean")
    assert_same_outputs(graph, tmp_path)
