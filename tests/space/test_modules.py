"""Rules that name PyTorch modules, or nodes that preparation has changed."""

import pytest

import dlasplit
from dlasplit import InputError
from dlasplit_spaces.space.definition import LayerRule
from dlasplit_spaces.space.pins import match_rules
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.model.nodes import LOWERED, one_node, prepared
from tests.support.models import as_default_export, classifier, real_export, save


def pinned(graph, **rule):
    return list(match_rules(graph, [LayerRule(**rule, device="gpu")]))


def test_a_module_selects_all_that_it_holds(tmp_path):
    graph = prepared(as_default_export(classifier()), tmp_path)
    block = ["node_Conv_7", "node_Relu_8", "node_Conv_9", "node_Add_10", "node_Relu_11"]
    assert pinned(graph, module="block1") == pinned(graph, module="*1") == block
    assert pinned(graph, module=["stem", "head"], op="conv") == ["node_Conv_0"]
    assert pinned(graph, module="head", op="ReduceMean") == ["node_ReduceMean_12"]


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("/layer1/layer1.0/conv1/Conv", "layer1.0.conv1"),
        ("/model.2/m.0/cv1/conv/Conv", "model.2.m.0.cv1.conv"),
        ("/features/features.1/conv/conv.0/conv.0.2/Clip", "features.1.conv.0.2"),
        ("/Flatten", ""),
        ("Conv_12", ""),
    ],
)
def test_the_older_exporter_has_the_module_in_the_name(tmp_path, name, module):
    model = one_node("Relu")
    model.graph.node[1].name = name
    assert prepared(model, tmp_path).named[name].module == module


def test_a_node_without_metadata_is_in_the_module_of_its_neighbours(tmp_path):
    model = as_default_export(classifier())
    for index in (1, 3):
        model.graph.node[index].ClearField("metadata_props")
    graph = prepared(model, tmp_path)
    assert [graph.nodes[index].module for index in (1, 3)] == ["", "block0"]


def test_both_of_pytorchs_exporters_give_one_rule_the_same_layers(tmp_path):
    graphs = [prepared(real_export(n), tmp_path) for n in ("resnet18", "opset20/resnet18-opset20")]
    for graph in graphs:
        assert len(pinned(graph, module="layer4*")) == len(pinned(graph, module="layer4")) == 11
        assert pinned(graph, module="conv1") == [graph.nodes[0].name]


def test_a_wrong_module_is_an_error_with_the_nearest(tmp_path):
    with pytest.raises(InputError, match=r"'blok1' matches no module\. Did you mean 'block1'"):
        pinned(prepared(as_default_export(classifier()), tmp_path), module="blok1")
    net = OnnxBuilder()
    with pytest.raises(InputError, match="does not say which PyTorch modules"):
        pinned(prepared(net.model(net.op("Relu", net.input("x", 4))), tmp_path), module="a")


def test_a_rule_follows_a_node_that_was_decomposed_or_removed(tmp_path):
    graph = prepared(LOWERED["mish"], tmp_path)
    parts = ["it/Softplus", "it/Tanh", "it/Mul"]
    assert pinned(graph, op="Mish") == pinned(graph, match="it") == parts
    assert pinned(prepared(one_node("Pad", [0] * 8), tmp_path), op="Pad") == []


def test_a_search_keeps_a_modules_rule_and_its_pages_show_the_path(tmp_path, study):
    model = save(as_default_export(classifier()), tmp_path)
    (tmp_path / "space.yaml").write_text("layers:\n- {module: block1, device: gpu}\n")
    options = {"space": tmp_path / "space.yaml", "goal": dlasplit.Goal(min_dla_share=0.3)}
    best = dlasplit.search(model, study, board="sim:agx-orin", trials=4, **options).best
    devices = {layer.name: layer.device for layer in best.layers}
    assert (devices["node_Conv_2"], devices["node_Conv_7"]) == ("dla", "gpu")
    dlasplit.report(study, tmp_path / "report.html")
    assert "node_Conv_7, in block1" in (tmp_path / "report.html").read_text()
    rewritten = dlasplit.rewrite(model, tmp_path / "out.onnx").after
    assert {layer.module for layer in rewritten.layers} == {"stem", "block0", "block1", "head"}


@pytest.mark.parametrize(("op", "selected"), [("Relu", 2), ("Conv", 1)])
def test_a_second_call_is_told_from_a_module_with_a_like_name(tmp_path, op, selected):
    net = OnnxBuilder()
    x = net.input("x", 1, 4, 8, 8)
    for _ in range(2):
        x = net.op("Relu", x) if op == "Relu" else net.conv(x, 4)
    model = net.model(x)
    for node, scope in zip(model.graph.node, ("part", "part_1"), strict=True):
        node.name = f"/{scope}/{op}"
    assert len(pinned(prepared(model, tmp_path), module="part")) == selected
