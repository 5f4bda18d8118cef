"""A mixed-integer linear program, written row by row and solved by HiGHS."""

from collections.abc import Iterable, Mapping
from typing import Any

import highspy
import numpy as np

from dlasplit.cost_model.graph import Floats

Terms = Iterable[tuple[int, float]]
"""Variables, each with its factor."""

# There is no time limit, so that a seed gives the same plans on a fast machine and a slow one.
# HiGHS's general cuts, heuristics and strong branching cost these programs more than they save.
_OPTIONS: Mapping[str, Any] = {
    "output_flag": False,
    "mip_allow_cut_separation_at_nodes": False,
    "mip_find_analytic_centre": False,
    "mip_pool_soft_limit": 1,
    "mip_pool_age_limit": 0,
    "mip_lp_age_limit": 0,
    "mip_allow_restart": False,
    "mip_detect_symmetry": False,
    "mip_pscost_minreliable": 0,
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


class Milp:
    """Every variable lies between 0 and its upper bound."""

    def __init__(self) -> None:
        self._uppers: list[float] = []
        self._whole: list[bool] = []
        self._least, self._most = list[float](), list[float]()
        self._starts, self._variables, self._factors = [0], list[int](), list[float]()

    def variable(self, upper: float = 1, *, whole: bool = False) -> int:
        self._uppers.append(upper)
        self._whole.append(whole)
        return len(self._uppers) - 1

    def add_constraint(self, terms: Terms, least: float = -np.inf, most: float = np.inf) -> None:
        factors: dict[int, float] = {}
        for variable, factor in terms:
            factors[variable] = factors.get(variable, 0) + factor
        self._variables += (variable for variable, factor in factors.items() if factor)
        self._factors += filter(None, factors.values())
        self._starts.append(len(self._variables))
        self._least.append(least)
        self._most.append(most)

    def minimize(self, objective: Terms, *, gap: float, nodes: int) -> Floats | None:
        """The best values found within `nodes` branchings, or `None` if there are none."""
        return self._run(objective, self._whole, {"mip_rel_gap": gap, "mip_max_nodes": nodes})

    def relax(self, objective: Terms) -> Floats | None:
        """The best values if no variable had to be whole."""
        return self._run(objective, [False] * len(self._whole), {})

    def _run(
        self, objective: Terms, whole: list[bool], options: Mapping[str, Any]
    ) -> Floats | None:
        costs = np.zeros(len(self._uppers))
        for variable, factor in objective:
            costs[variable] += factor
        if not np.isfinite([*costs, *self._factors]).all():
            return None  # HiGHS would never return
        milp = highspy.HighsLp()
        milp.num_col_, milp.num_row_ = len(costs), len(self._least)
        milp.col_cost_ = costs
        milp.col_lower_, milp.col_upper_ = [0.0] * len(costs), self._uppers
        milp.row_lower_, milp.row_upper_ = self._least, self._most
        if any(whole):
            kinds = highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger
            milp.integrality_ = [kinds[one] for one in whole]
        matrix = milp.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_, matrix.index_, matrix.value_ = self._starts, self._variables, self._factors

        highs = highspy.Highs()
        for name, value in {**_OPTIONS, **options}.items():
            highs.setOptionValue(name, value)
        highs.passModel(milp)
        highs.run()
        if highs.getInfo().primal_solution_status != highspy.kSolutionStatusFeasible:
            return None
        return np.array(highs.getSolution().col_value)
