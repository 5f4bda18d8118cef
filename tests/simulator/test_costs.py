"""The promise that lets a benchmark solve for the best plan: the costs are separable."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dlasplit_spaces.graph.partition import dla_subgraphs
from dlasplit_spaces.plan import CHOICE_NAMED, CHOICES, Plan
from dlasplit_workers.simulator.board import simulated_board
from dlasplit_workers.simulator.costs import OUTSIDE, Totals
from dlasplit_workers.simulator.modules import MODULES
from tests.simulator.jobs import uniform, workload_for
from tests.support.simulator_fit.outline import Outline

choices = st.sampled_from(CHOICES)
names = st.sampled_from(list(MODULES))

BLOCKS = (
    lambda net, x, _: net.relu_conv(x, 8, 3),
    lambda net, x, _: net.silu(net.conv(x, 8)),
    lambda net, x, y: net.op("Relu", net.op("Add", net.conv(x, 8), y)),
    lambda net, x, y: net.conv(net.concat(x, y), 8),
    lambda net, x, y: net.op("Mul", x, net.op("GlobalAveragePool", y)),
    lambda net, x, y: net.op("Cast", net.op("Greater", x, y), to=1),
    lambda net, x, _: net.concat(*reversed(net.split(x, (4, 4)))),
    lambda net, x, _: net.op("Softmax", x, axis=1),
    lambda net, x, _: net.op("Erf", x),
)


@st.composite
def graphs(draw):
    """Blocks that read any earlier tensors, and outputs that may be read again."""
    net = Outline()
    tensors = [net.input(name, 1, 8, 8, 8) for name in "ab"]
    for block in draw(st.lists(st.sampled_from(BLOCKS), min_size=3, max_size=12)):
        tensors.append(block(net, tensors[-1], draw(st.sampled_from(tensors))))
    return net.graph(*dict.fromkeys((tensors[-1], draw(st.sampled_from(tensors[2:])))))


def summed(costs, graph, asked):
    """The totals from their parts, as the module's docstring has it. None past the cap."""
    granted = [(run, costs.granted(run, choice)) for run, choice in asked]
    placement = {node.name: choice for run, choice in granted for node in run}
    subgraphs = dla_subgraphs(graph, {n for n, got in placement.items() if got.device == "dla"})
    if len(subgraphs) > costs.max_subgraphs:
        return None
    reads = {(t, placement[node.name]) for node in graph.nodes for t in graph.activations(node)}
    parts = [(costs.run_ms(run, choice), {choice.device}) for run, choice in granted]
    for tensor, read in reads | {(tensor, OUTSIDE) for tensor in graph.outputs}:
        written = placement[graph.producer[tensor].name] if tensor in graph.producer else OUTSIDE
        parts.append((costs.conversion_ms(tensor, written, read), {written.device, read.device}))
    return Totals(
        latency_ms=sum(ms for ms, _ in parts) + len(subgraphs) * costs.subgraph_ms,
        gpu_ms=sum(ms for ms, devices in parts if "gpu" in devices),
        transfer_ms=sum(ms for ms, devices in parts if len(devices) == 2),
    )


def check_separable(board, workload, data):
    costs = board.costs(workload)
    asked = [(run, data.draw(choices)) for run in costs.runs]
    expected = summed(costs, workload.graph, asked)
    assume(expected)
    plan = Plan({node.name: choice for run, choice in asked for node in run})
    assert costs.totals(plan) == pytest.approx(expected, rel=1e-12)


@given(graphs(), names, st.data())
def test_costs_add_up_on_any_graph(graph, name, data):
    late = data.draw(st.sets(st.sampled_from(list(graph.named)), max_size=2))
    check_separable(simulated_board(name, refuse_late=late), workload_for(graph), data)


@given(names, st.data())
def test_costs_add_up_on_the_detector(branching, name, data):
    check_separable(simulated_board(name), branching, data)


@given(graphs(), names, st.data())
def test_any_plan_runs_each_node_once_after_its_inputs(graph, name, data):
    costs = simulated_board(name).costs(workload_for(graph))
    engine = costs.engine(Plan({node: data.draw(choices) for node in graph.named}))
    order = [node for step in engine.steps for node in step.nodes]
    assert sorted(order) == sorted(graph.named)
    assert len(engine.subgraphs) <= costs.max_subgraphs
    for node in graph.nodes:
        sources = (graph.producer[t].name for t in node.inputs if t in graph.producer)
        assert all(order.index(source) < order.index(node.name) for source in sources)


def test_a_tensor_crosses_once_however_many_read_it():
    net = Outline()
    x = net.input("x", 1, 8, 8, 8)
    workload = workload_for(net.graph(net.concat(*(net.conv(x, 8) for _ in range(3)))))
    engine = simulated_board("agx-orin").costs(workload).engine(uniform(workload, "dla:int8"))
    assert [step.tensor for step in engine.steps].count("x") == 1


def test_equal_shapes_cost_the_same_and_near_ones_are_irregular():
    net = Outline()
    x = net.input("x", 1, 64, 64, 64)
    graph = net.graph(*(net.conv(x, channels, 3) for channels in (64, *range(64, 80))))
    costs = simulated_board("agx-orin").costs(workload_for(graph))
    twin, *times = (costs.run_ms(run, CHOICE_NAMED["gpu:fp16"]) for run in costs.runs)
    assert twin == times[0]
    assert times != sorted(times)
