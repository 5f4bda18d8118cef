"""The true optimum of a simulated board whose costs add up, solved whole."""

from itertools import product

import numpy as np

from dlasplit.cost_model.graph import CostGraph
from dlasplit.cost_model.subgraphs import by_flow
from dlasplit.goal import Goal
from dlasplit.solver.goal import solver_goal
from dlasplit.solver.solve import Solver
from dlasplit_spaces.plan import CHOICES, Plan
from tests.support.search.boards import Plain


def true_solver(board: Plain) -> tuple[Solver, list[list[int]]]:
    """A solver that knows the board's costs, and the choices that its builder grants."""
    layout, costs = CostGraph(board.space), board.costs
    ms, options = np.zeros(layout.size), []
    for at, (group, nodes) in enumerate(zip(board.space.groups, layout.nodes, strict=True)):
        granted = {costs.granted(tuple(nodes), choice) for choice in group.choices}
        options.append(sorted(map(CHOICES.index, granted)))
        has_macs = any(node.macs for node in nodes)
        for choice in options[-1]:
            factor = board.factor(CHOICES[choice].device, has_macs=has_macs)
            ms[layout.layer(at, choice)] = factor * costs.run_ms(tuple(nodes), CHOICES[choice])
    for at, link in enumerate(layout.links):
        for (a, old), (b, new) in product(enumerate(CHOICES), repeat=2):
            factor = board.factor(
                old.device if old.device == new.device else "transfer", has_macs=False
            )
            ms[layout.conversion(at, a, b)] = factor * costs.conversion_ms(link.tensor, old, new)
    ms[layout.launch] = board.factor("dla", has_macs=False) * costs.subgraph_ms
    return Solver(layout, by_flow(layout), ms), options


def best_plan(board: Plain, goal: Goal) -> Plan:
    solver, options = true_solver(board)
    assignment = solver.exactly(solver_goal(goal, board.space), options, gap=1e-4, nodes=10**6)
    assert assignment
    groups = zip(board.space.groups, assignment, strict=True)
    return Plan({name: CHOICES[choice] for group, choice in groups for name in group.nodes})
