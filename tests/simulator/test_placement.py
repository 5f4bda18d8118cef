"""A plan is a request: where the simulated builder does otherwise."""

from dataclasses import replace

import pytest

from dlasplit_spaces.graph.records import Graph, Node, Tensor
from dlasplit_workers.simulator.board import simulated_board
from tests.simulator.jobs import measure, workload_for
from tests.support.simulator_fit.outline import Outline


def placed(result, choice):
    return {name for name, got in result.placement.items() if str(got) == choice}


def one_conv(channels, height, width):
    net = Outline()
    return workload_for(
        net.graph(net.relu_conv(net.input("x", 1, channels, height, width), 256, 3))
    )


def test_what_the_rules_refuse_runs_on_the_gpu(small, tmp_path):
    result = measure(simulated_board("agx-orin"), small, "dla:int8", tmp_path)
    assert placed(result, "gpu:int8") == {"/head/GlobalAveragePool", "/head/Flatten"}
    assert len(result.subgraphs) == 2


def test_a_late_refusal_passes_the_probe_and_moves_its_whole_run(small, tmp_path):
    board = simulated_board("agx-orin", refuse_late=["/block0/Conv"])
    result = measure(board, small, "dla:fp16", tmp_path)
    moved = placed(result, "gpu:fp16") - board.probe(small).refusals.keys()
    assert moved == {"/block0/Conv", "/block0/Relu"}
    assert len(result.subgraphs) == 3


def test_a_reshape_beside_a_split_is_refused_late(tmp_path):
    net = Outline()
    x = net.conv(net.reshape(net.conv(net.input("x", 1, 8, 8, 8), 8), 1, 8, 4, 16), 8)
    workload = workload_for(net.graph(*net.split(net.reshape(x, 1, 8, 8, 8), (4, 4))))
    board = simulated_board("agx-orin")
    assert board.probe(workload).refusals == {}
    assert placed(measure(board, workload, "dla:fp16", tmp_path), "gpu:fp16") == {"/Reshape_1"}


@pytest.mark.parametrize(
    ("shape", "choice", "subgraphs"),
    [
        ((512, 79, 160), "dla:int8", 1),
        ((512, 80, 160), "dla:int8", 0),
        ((256, 8, 400), "dla:int8", 1),
        ((256, 8, 400), "dla:fp16", 0),
    ],
)
def test_a_large_convolution_is_refused_late(tmp_path, shape, choice, subgraphs):
    board, workload = simulated_board("agx-orin"), one_conv(*shape)
    assert board.probe(workload).refusals == {}
    assert len(measure(board, workload, choice, tmp_path).subgraphs) == subgraphs


@pytest.mark.parametrize(("name", "cap"), [("agx-orin", 16), ("agx-xavier", 16)])
@pytest.mark.parametrize("excess", [0, 1, 5])
def test_past_the_cap_the_lightest_subgraphs_move_to_the_gpu(tmp_path, name, cap, excess):
    net = Outline()
    x = net.input("x", 1, 8, 8, 8)
    for index in range(cap + excess):
        x = net.op("Erf", net.conv(x, 8 + index))
    workload, board = workload_for(net.graph(x)), simulated_board(name)
    convolutions = [(node.name,) for node in workload.graph.nodes if node.op == "Conv"]
    assert board.probe(workload).max_subgraphs == cap
    assert measure(board, workload, "dla:fp16", tmp_path).subgraphs == tuple(convolutions[excess:])


def test_int8_needs_the_scales_around_a_run(small, tmp_path):
    scales = dict.fromkeys(small.graph.tensors.keys() - {"images", "/block0/Conv_output_0"}, 0.1)
    calibrated = replace(small, timing_only=False, scales=scales)
    result = measure(simulated_board("agx-orin"), calibrated, "dla:int8", tmp_path)
    assert placed(result, "dla:fp16") == {"/stem/Conv", "/stem/Relu"}


def test_softmax_stays_fp16_in_an_int8_subgraph(tmp_path):
    net = Outline()
    graph = net.graph(net.op("Softmax", net.conv(net.input("x", 1, 8, 8, 8), 8), axis=1))
    result = measure(simulated_board("agx-orin"), workload_for(graph), "dla:int8", tmp_path)
    assert (placed(result, "dla:int8"), placed(result, "dla:fp16")) == ({"/Conv"}, {"/Softmax"})
    assert [row.kind for row in result.profile] == ["transfer", "dla", "transfer"]


@pytest.mark.parametrize("op", ["Conv", "MatMul", "Concat", "MaxPool", "Reshape", "Softmax", "Add"])
def test_layers_behind_a_plugin_have_no_shapes_and_run_on_the_gpu(tmp_path, op):
    nodes = (Node("plugin", "acme.Warp", ("x",), ("y",)), Node("reader", op, ("y", "y"), ("z",)))
    tensors = {"x": Tensor((1, 8, 8, 8)), "y": Tensor(None, "unknown"), "z": Tensor(None)}
    workload = workload_for(Graph(nodes, tensors, ("x",), ("z",), 16))
    result = measure(simulated_board("agx-orin"), workload, "dla:int8", tmp_path)
    assert result.subgraphs == ()
    assert result.timing.median_ms > 0
