"""The MILP against brute force, and against the simulator's own costs."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dlasplit.cost_model.graph import ON_DLA, CostGraph
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.cost_model.subgraphs import dataflow_counter, learn_subgraph_counters
from dlasplit.solver.goal import SolverGoal
from dlasplit.solver.solve import Solver
from dlasplit.study.trials import BuildRecord, TrialView
from dlasplit_spaces.graph.records import Graph, Node, Tensor
from dlasplit_spaces.plan import CHOICES, Plan
from dlasplit_spaces.space.records import Group, SearchSpace
from dlasplit_workers.board import Measurement, Timing
from tests.support.exports import graph_of
from tests.support.search.boards import Plain
from tests.support.search.large_models import large_model
from tests.support.search.optimum import true_solver


def random_cost_graph(rng, size):
    """Return a graph in which each node reads one or two earlier tensors."""
    names, nodes = ["in"], []
    for index in range(size):
        inputs = tuple(map(str, rng.choice(names[-3:], rng.integers(1, 3))))
        nodes.append(Node(f"n{index}", "Sum", inputs, (f"t{index}",), macs=int(rng.integers(1, 9))))
        names.append(f"t{index}")
    tensors = dict.fromkeys(names, Tensor((1,)))
    graph = Graph(tuple(nodes), tensors, ("in",), (names[-1], str(rng.choice(names[1:]))), 16)
    groups = tuple(Group((node.name,), CHOICES) for node in nodes)
    return CostGraph(SearchSpace(graph=graph, groups=groups, precisions=(), max_subgraphs=16))


def total_ms(solver, assignment, time):
    terms = solver.cost_graph.terms(assignment, solver.counter.count(assignment))
    return solver.term_ms[time][terms].sum()


def keeps(solver, assignment, goal):
    return (
        solver.cost_graph.dla_share(assignment) >= goal.min_share - 1e-9
        and solver.counter.count(assignment) <= goal.max_subgraphs
        and all(total_ms(solver, assignment, time) <= ms + 1e-6 for time, ms in goal.max_ms.items())
    )


@given(st.integers(0, 10**6))
def test_stretches_and_copies_of_many_plans_are_those_of_a_walk_through_each(seed):
    rng = np.random.default_rng(seed)
    cost_graph = random_cost_graph(rng, 12)
    plans = rng.integers(len(CHOICES), size=(4, 12))
    all_stretches = dataflow_counter(cost_graph).stretches(plans)
    for plan, stretches in zip(plans.tolist(), all_stretches, strict=True):
        choices = [*plan, CHOICES.index(("gpu", "fp32"))]
        numbers, copies = [int(ON_DLA[choice]) for choice in plan], set()
        for index, (_, writer, readers) in enumerate(cost_graph.edges):
            for reader in readers:
                if choices[writer] != choices[reader]:
                    copies.add((index, choices[writer], choices[reader]))
                if cost_graph.caller not in (writer, reader):
                    is_border = ON_DLA[plan[writer]] != ON_DLA[plan[reader]]
                    numbers[reader] = max(numbers[reader], numbers[writer] + is_border)
        assert stretches.tolist() == numbers
        assert cost_graph.conversions(tuple(plan)) == sorted(copies)


@given(st.integers(0, 10**6), st.sampled_from(["latency", "gpu-time", "transfer"]))
def test_it_finds_what_trying_every_plan_finds(seed, minimize):
    rng = np.random.default_rng(seed)
    cost_graph = random_cost_graph(rng, 6)
    ms = rng.lognormal(0, 1, cost_graph.n_terms)
    term_ms = {time: mask * ms for time, mask in cost_graph.masks.items()}
    solver = Solver(cost_graph, dataflow_counter(cost_graph), term_ms)
    domains = [
        [int(rng.integers(3)), *map(int, rng.choice([3, 4], rng.integers(3), False))]
        for _ in range(6)
    ]
    plans = list(itertools.product(*domains))
    limited = str(rng.choice(["latency", "gpu-time"]))
    goal = SolverGoal(
        minimize=minimize,
        max_ms={limited: np.median([total_ms(solver, plan, limited) for plan in plans])},
        min_share=rng.choice([0, 0.3, 0.6]),
        max_subgraphs=int(rng.integers(1, 3)),
    )
    found = solver.solve_milp(goal, domains, gap=0, max_nodes=10**5)
    least = min(
        (total_ms(solver, p, minimize) for p in plans if keeps(solver, p, goal)), default=None
    )
    assert keeps(solver, found, goal) == (least is not None)
    if least is not None:  # the other times break ties, with under half a percent of its weight
        assert total_ms(solver, found, minimize) == pytest.approx(least, abs=0.1)


@given(st.integers(0, 10**6))
def test_cost_terms_can_express_the_simulators_additive_costs(board, seed):
    """This checks the bookkeeping only: the simulator adds costs up as the cost model does."""
    solver, domains = true_solver(board)
    rng = np.random.default_rng(seed)
    assignment = tuple(int(rng.choice(domain)) for domain in domains)
    assume(solver.counter.count(assignment) <= board.space.max_subgraphs)
    pairs = zip(board.space.groups, assignment, strict=True)
    truth = board.truth(
        Plan({name: CHOICES[choice] for group, choice in pairs for name in group.nodes})
    )
    figures = [total_ms(solver, assignment, time) for time in ("latency", "gpu-time", "transfer")]
    assert figures == pytest.approx(list(truth))


def test_where_no_plan_keeps_a_limit_the_nearest_is_given(board):
    solver, domains = true_solver(board)
    goal = SolverGoal(minimize="gpu-time", max_ms={"latency": 1e-3}, max_subgraphs=8)
    fastest = solver.solve_milp(SolverGoal(minimize="latency", max_subgraphs=8), domains)
    assert solver.solve_milp(goal, domains) == fastest


def test_a_large_graph_is_narrowed_at_little_loss():
    solver, domains = true_solver(Plain("agx-orin", graph_of(large_model(160))))
    goal = SolverGoal(minimize="latency", min_share=0.5, max_subgraphs=16)
    quick = solver.solve(goal, domains, solver.shortlist(goal, domains))
    exact = solver.solve_milp(goal, domains, gap=1e-3, max_nodes=10**5)
    assert keeps(solver, quick, goal)
    assert math.isclose(
        total_ms(solver, quick, "latency"), total_ms(solver, exact, "latency"), rel_tol=0.01
    )


def test_a_relaxation_in_blocks_changes_the_plan_at_little_loss():
    solver, domains = true_solver(Plain("agx-orin", graph_of(large_model(160))))
    goal = SolverGoal(minimize="latency", min_share=0.5, max_subgraphs=16)
    shortlist = solver.shortlist(goal, domains)
    fine, coarse = (solver.solve_milp(goal, shortlist, n_free=4, n_blocks=n) for n in (None, 30))
    assert keeps(solver, coarse, goal) and coarse != fine
    assert total_ms(solver, coarse, "latency") < 1.15 * total_ms(solver, fine, "latency")


def test_a_builder_that_cuts_at_every_gpu_layer_is_recognized():
    rng = np.random.default_rng(1)
    cost_graph = random_cost_graph(rng, 12)
    assignments = [tuple(map(int, rng.choice([2, 4], 12))) for _ in range(20)]
    runs = [
        sum(dla for dla, _ in itertools.groupby(np.take(ON_DLA, assignment)))
        for assignment in assignments
    ]
    assert [dataflow_counter(cost_graph).count(assignment) for assignment in assignments] != runs
    index = SharedIndex(cost_graph.space)
    trials = [
        TrialView(number=0, params={}, plan=Plan(layers), record=BuildRecord(outcome=engine))
        for assignment, count in zip(assignments[:4], runs, strict=False)
        for layers in [{f"n{group}": CHOICES[choice] for group, choice in enumerate(assignment)}]
        for engine in [
            Measurement(timing=Timing(median_ms=1), placement=layers, subgraphs=((),) * count)
        ]
    ]
    (learned,) = learn_subgraph_counters(index, trials).values()
    assert [learned.count(assignment) for assignment in assignments] == runs
