"""`inspect --model` on profiles of TensorRT 10, in which a fused GPU group has no row."""

import json
from pathlib import Path

import pytest

import dlasplit
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.models import save

BLOCK = "/model.10/m/m.0/attn"


def test_a_matmul_under_its_kernels_name_is_on_the_gpu(tmp_path):
    net = OnnxBuilder()
    net.scope = "/model.0/conv"
    x = net.conv(net.input("x", 1, 3, 64, 64), 16, 3)
    net.scope = BLOCK
    x = net.op("MatMul", net.op("Transpose", x, perm=[0, 1, 3, 2]), x)
    x = net.op("Mul", x, x)
    net.scope = "/model.11/conv"
    model = save(net.model(net.conv(x, 16, 3)), tmp_path)
    found = dlasplit.inspect(Path(__file__).with_name("myelin-names.profile.json"), model=model)
    assert [subgraph.nodes for subgraph in found.subgraphs] == [
        ("/model.0/conv/Conv", f"{BLOCK}/Transpose"),
        (f"{BLOCK}/Mul", "/model.11/conv/Conv"),
    ]
    assert found.on_gpu == ("/model_10/m/m_0/attn/MatMul_myl4_0",)


def chain(folder, first=1):
    """Nodes as PyTorch's new exporter names them. The DLA's rules accept all but the Erf."""
    net = OnnxBuilder()
    x = net.op("Relu", net.op("Erf", net.conv(net.input("x", 1, 8, 8, 8), 8)))
    x = net.conv(net.op("Tanh", net.op("Abs", net.op("Sigmoid", net.conv(x, 8)))), 8)
    model = net.model(x)
    for number, node in enumerate(model.graph.node, first):
        node.name = f"node_{node.op_type}_{number}"
    return save(model, folder)


def profile(folder, *between):
    rows = ["{ForeignNode[node_Conv_1...node_Conv_4]}", *between, "{ForeignNode[node_Conv_8]}"]
    path = folder / "profile.json"
    path.write_text(json.dumps([{"count": 9}, *({"name": n, "averageMs": 1} for n in rows)]))
    return path


GROUP = "{ForeignNode[node_Sigmoid_5...node_Tanh_7]}"


@pytest.mark.parametrize(
    "between",
    [
        [f"Reformatting CopyNode for Input Tensor 0 to {GROUP}", "node_Sigmoid_5_myl2_0"],
        ["__myl_NegExpAddDivAbsTanh_myl1_0"],
        [f"__myl_Move_myl1_{number}" for number in range(20)],
    ],
    ids=["named-by-a-copy", "unnamed", "many-unnamed"],
)
def test_nodes_that_no_row_names_are_not_put_on_the_dla(tmp_path, between):
    first, last = dlasplit.inspect(profile(tmp_path, *between), model=chain(tmp_path)).subgraphs
    assert (first.nodes[-1], last.nodes, last.inferred) == ("node_Conv_4", ("node_Conv_8",), True)


def test_a_node_that_the_rules_refuse_is_left_to_the_unnamed_kernels(tmp_path):
    found = dlasplit.inspect(profile(tmp_path, "__myl_Erf_myl1_0"), model=chain(tmp_path))
    assert found.subgraphs[0].nodes == ("node_Conv_1", "node_Relu_3", "node_Conv_4")


def test_an_export_that_numbers_its_nodes_otherwise_is_not_taken_for_the_model(tmp_path, caplog):
    found = dlasplit.inspect(profile(tmp_path, "__myl_Abs_myl1_0"), model=chain(tmp_path, first=4))
    assert "Is it of that model?" in caplog.text and found.subgraphs[0].nodes is None


def test_a_late_subgraph_that_is_named_after_an_early_split_does_not_take_all_between(tmp_path):
    net = OnnxBuilder()
    kept, x = net.split(net.conv(net.input("x", 1, 8, 8, 8), 8), [4, 4])
    x = net.op("Relu", net.conv(x, 4))
    model = save(net.model(net.conv(net.concat(kept, net.op("MatMul", x, x)), 8)), tmp_path)
    rows = "{ForeignNode[/Conv.../Relu]}", "/MatMul_myl1_0", "{ForeignNode[/Split.../Conv_2]}"
    path = tmp_path / "profile.json"
    path.write_text(json.dumps([{"count": 9}, *({"name": n, "averageMs": 1} for n in rows)]))
    assert [subgraph.nodes for subgraph in dlasplit.inspect(path, model=model).subgraphs] == [
        ("/Conv", "/Conv_1", "/Relu"),
        ("/Split", "/Concat", "/Conv_2"),
    ]
