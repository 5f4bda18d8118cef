import json
from dataclasses import replace

import pytest

from dlasplit_spaces.plan import Choice
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_workers.parsers.fallbacks import Fallback
from dlasplit_workers.parsers.layers import EngineLayer, LayerPort, read_inspector
from dlasplit_workers.parsers.log import BuildLog, read_log
from dlasplit_workers.parsers.names import Names
from dlasplit_workers.parsers.placement import read_placement
from dlasplit_workers.parsers.rows import read_rows
from dlasplit_workers.parsers.wiring import Wiring
from tests.support.models import real_export, shared, workload_of


def wire(graph, layers):
    return Wiring(graph, Names({name: name for name in graph.named}), layers)


def rows_of(wiring, placement):
    return read_rows([(layer.name, 1.0) for layer in wiring.layers], wiring, placement)


def layer(name, kind, inputs, outputs, precision="fp16"):
    ports = (tuple(LayerPort(tensor, precision) for tensor in side) for side in (inputs, outputs))
    return EngineLayer(name, kind, *ports)


@pytest.fixture(scope="module")
def resnet50(tmp_path_factory):
    return workload_of(real_export("resnet50"), tmp_path_factory.mktemp("resnet50")).graph


@pytest.mark.parametrize("blocks", [True, False])
def test_the_published_orin_log_reads_back_as_two_subgraphs(resnet50, blocks):
    path = shared("jetson-logs/orin-trt10.3-resnet50-dla-int8.verbose-build.log")
    log = read_log(path.read_text().splitlines())
    wiring = wire(resnet50, log.engine)
    placement = read_placement(wiring, log if blocks else replace(log, dla_blocks={}))
    *body, pool, flatten, gemm = resnet50.named
    assert pool == "/avgpool/GlobalAveragePool"
    assert placement.subgraphs == (tuple(body), (gemm,))
    assert placement.choices == {
        **dict.fromkeys([*body, gemm], Choice("dla", "int8")),
        **dict.fromkeys([pool, flatten], Choice("gpu", "int8")),
    }
    assert placement.inferred != blocks
    kinds = [row.kind for row in rows_of(wiring, placement)]
    assert kinds == ["transfer", "dla", "gpu", "dla", "transfer", "gpu"]


def test_a_published_inspector_file_reads_back_without_its_log(tmp_path):
    net = OnnxBuilder()
    net.scope = "/c1"
    x = net.conv(net.input("in_0", 1, 16, 64, 64), 32)
    net.scope = ""
    x = net.op("Sin", x)
    net.scope = "/c2"
    graph = workload_of(net.model(net.conv(x, 32)), tmp_path).graph
    text = shared("jetson-logs/trt8.6-conv-sin-conv-dla.layerinfo.json").read_text()
    placement = read_placement(wire(graph, read_inspector(text)), BuildLog())
    assert list(map(str, placement.choices.values())) == ["dla:fp16", "gpu:fp16", "dla:fp16"]
    assert placement.subgraphs == (("/c1/Conv",), ("/c2/Conv",))


@pytest.fixture
def branches(tmp_path):
    """In ONNX order: Conv, Sin, Relu, Exp, Transpose, Sigmoid, Neg, Concat."""
    net = OnnxBuilder()
    x = net.input("x", 1, 8, 8, 8)
    left, right = net.conv(x, 8), net.op("Sin", x)
    left, right = net.op("Relu", left), net.op("Exp", right)
    left = net.op("Sigmoid", net.op("Transpose", left, perm=[0, 1, 3, 2]))
    return workload_of(net.model(net.concat(left, net.op("Neg", right))), tmp_path).graph


LEFT = ("/Conv", "/Relu", "/Transpose", "/Sigmoid")
DLA = layer("{ForeignNode[/Conv.../Sigmoid]}", "DLA", ["x"], ["/Sigmoid_output_0"])
MYELIN = layer("{ForeignNode[/Sin.../Neg]}", "Myelin", ["x"], ["/Neg_output_0"])


def test_a_foreign_node_is_no_range_of_nodes_and_need_not_be_the_dlas(branches):
    placement = read_placement(wire(branches, [DLA, MYELIN]), BuildLog())
    assert placement.members == {DLA.name: LEFT, MYELIN.name: ("/Sin", "/Exp", "/Neg")}
    assert placement.subgraphs == (LEFT,)
    assert placement.choices["/Concat"] == Choice("gpu", "fp16")


def test_a_node_erased_inside_a_subgraph_belongs_to_it(branches):
    block = {"/Conv + /Relu": "int8", "/Sigmoid": "fp16"}
    placement = read_placement(wire(branches, [DLA, MYELIN]), BuildLog({DLA.name: block}))
    assert placement.subgraphs == (LEFT,)
    assert [placement.choices[name].precision for name in LEFT] == ["int8"] * 3 + ["fp16"]


def test_a_subgraph_whose_output_lost_its_name_is_still_inferred(branches):
    merged = layer("{ForeignNode[/Conv]}", "DLA", ["x"], ["made up"])
    placement = read_placement(
        wire(branches, [MYELIN, merged]), BuildLog(fallbacks=[Fallback("/Sigmoid", "layer")])
    )
    assert placement.subgraphs == (("/Conv", "/Relu"),)


def test_a_recorded_gpu_engines_rows_hold_every_node_that_works(resnet50):
    recorded = json.loads(shared("tensorrt-8.5/resnet50.json").read_text())["fp16"]
    wiring = wire(resnet50, read_inspector(json.dumps(recorded["inspector"])))
    placement = read_placement(wiring, BuildLog())
    # With FP16 merely allowed, the builder chose FP32 for the pool, the Flatten and the Gemm.
    assert list(map(str, placement.choices.values())) == ["gpu:fp16"] * 119 + ["gpu:fp32"] * 3
    rows = read_rows(recorded["profile"], wiring, placement)
    assert set(resnet50.named) - {node for row in rows for node in row.nodes} == {"/Flatten"}
    assert (rows[0].kind, rows[0].tensor) == ("reformat", resnet50.inputs[0])
    assert {row.kind for row in rows} == {"gpu", "reformat"}
