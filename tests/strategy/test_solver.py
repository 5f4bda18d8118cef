import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dlasplit.cost_model.graph import ON_DLA, CostGraph
from dlasplit.cost_model.subgraphs import by_flow, learn_subgraph_counters
from dlasplit.solver.goal import SolverGoal
from dlasplit.solver.solve import Solver
from dlasplit_spaces.graph.records import Graph, Node, Tensor
from dlasplit_spaces.plan import CHOICES, Plan
from dlasplit_spaces.space.records import Group, SearchSpace
from tests.support.exports import graph_of
from tests.support.search.boards import Plain
from tests.support.search.large_models import large_model
from tests.support.search.optimum import true_solver


def random_layout(rng, size):
    """A graph in which each node reads one or two earlier tensors."""
    names, nodes = ["in"], []
    for at in range(size):
        inputs = tuple(map(str, rng.choice(names[-3:], rng.integers(1, 3))))
        nodes.append(Node(f"n{at}", "Sum", inputs, (f"t{at}",), macs=int(rng.integers(1, 9))))
        names.append(f"t{at}")
    tensors = dict.fromkeys(names, Tensor((1,)))
    graph = Graph(tuple(nodes), tensors, ("in",), (names[-1], str(rng.choice(names[1:]))), 16)
    groups = tuple(Group((node.name,), CHOICES) for node in nodes)
    return CostGraph(SearchSpace(graph=graph, groups=groups, precisions=(), max_subgraphs=16))


def figure(solver, assignment, part):
    items = solver.layout.items(assignment, solver.order.subgraphs(assignment))
    return (solver.ms * solver.layout.parts[part])[items].sum()


def keeps(solver, assignment, aim):
    return (
        solver.layout.share(assignment) >= aim.least_share - 1e-9
        and solver.order.subgraphs(assignment) <= aim.most_subgraphs
        and all(figure(solver, assignment, part) <= ms + 1e-6 for part, ms in aim.most_ms.items())
    )


@given(st.integers(0, 10**6), st.sampled_from(["latency", "gpu-time", "transfer"]))
def test_it_finds_what_trying_every_plan_finds(seed, minimize):
    rng = np.random.default_rng(seed)
    layout = random_layout(rng, 6)
    solver = Solver(layout, by_flow(layout), rng.lognormal(0, 1, layout.size))
    options = [
        [int(rng.integers(3)), *map(int, rng.choice([3, 4], rng.integers(3), False))]
        for _ in range(6)
    ]
    plans = list(itertools.product(*options))
    limited = str(rng.choice(["latency", "gpu-time"]))
    aim = SolverGoal(
        minimize=minimize,
        most_ms={limited: np.median([figure(solver, plan, limited) for plan in plans])},
        least_share=rng.choice([0, 0.3, 0.6]),
        most_subgraphs=int(rng.integers(1, 3)),
    )
    found = solver.exactly(aim, options, gap=0)
    least = min((figure(solver, p, minimize) for p in plans if keeps(solver, p, aim)), default=None)
    assert keeps(solver, found, aim) == (least is not None)
    if least is not None:  # latency breaks ties, at a thousandth of its weight
        assert figure(solver, found, minimize) == pytest.approx(least, abs=0.03)


@given(st.integers(0, 10**6))
def test_items_add_up_to_what_the_simulator_charges(board, seed):
    solver, options = true_solver(board)
    rng = np.random.default_rng(seed)
    assignment = tuple(int(rng.choice(some)) for some in options)
    assume(solver.order.subgraphs(assignment) <= board.space.max_subgraphs)
    pairs = zip(board.space.groups, assignment, strict=True)
    truth = board.truth(Plan({name: CHOICES[c] for group, c in pairs for name in group.nodes}))
    figures = [figure(solver, assignment, part) for part in ("latency", "gpu-time", "transfer")]
    assert figures == pytest.approx(list(truth))


def test_where_no_plan_keeps_a_limit_the_nearest_is_given(board):
    solver, options = true_solver(board)
    aim = SolverGoal(minimize="gpu-time", most_ms={"latency": 1e-3}, most_subgraphs=8)
    fastest = solver.exactly(SolverGoal(minimize="latency", most_subgraphs=8), options)
    assert solver.exactly(aim, options) == fastest


def test_a_large_graph_is_narrowed_at_little_loss():
    solver, options = true_solver(Plain("agx-orin", graph_of(large_model(160))))
    aim = SolverGoal(minimize="latency", least_share=0.5, most_subgraphs=16)
    quick = solver.best(aim, options, solver.shortlist(options, aim))
    exact = solver.exactly(aim, options, gap=1e-3, nodes=10**5)
    assert keeps(solver, quick, aim)
    assert math.isclose(
        figure(solver, quick, "latency"), figure(solver, exact, "latency"), rel_tol=0.01
    )


def test_a_builder_that_cuts_at_every_gpu_layer_is_recognized():
    rng = np.random.default_rng(1)
    layout = random_layout(rng, 12)
    seatings = [tuple(map(int, rng.choice([2, 4], 12))) for _ in range(20)]
    runs = [sum(dla for dla, _ in itertools.groupby(ON_DLA[c] for c in one)) for one in seatings]
    assert [by_flow(layout).subgraphs(one) for one in seatings] != runs
    learned = learn_subgraph_counters(
        [layout], [(layout, *seen) for seen in zip(seatings, runs, strict=True)][:4]
    )[layout]
    assert [learned.subgraphs(one) for one in seatings] == runs
