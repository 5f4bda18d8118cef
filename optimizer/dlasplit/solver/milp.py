"""A small interface for writing a mixed-integer linear program and solving it with HiGHS."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import highspy
import numpy as np
from numpy.typing import ArrayLike

from dlasplit.cost_model.graph import Floats, Indices

ABSENT = -1
"""Stands in an array of variables for one that does not exist. It counts as the constant 0."""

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

# The programs are written well scaled, and a relaxation takes too few steps to repay exact pricing.
_RELAXATION_OPTIONS: Mapping[str, Any] = {
    "simplex_scale_strategy": 0,
    "simplex_dual_edge_weight_strategy": 1,
}
_PRESOLVE_ABOVE = 3000  # variables of a relaxation, since a smaller one is solved sooner without


class Summands(NamedTuple):
    """Variables and their coefficients. The last axis is summed over, and the other is of rows."""

    variables: Indices
    coefficients: ArrayLike = 1


class _Rows(NamedTuple):
    """Some rows of the constraint matrix with their bounds, in compressed sparse form."""

    lengths: Indices
    columns: Indices
    coefficients: Floats
    lowers: Floats
    uppers: Floats


class Milp:
    """A MILP under construction, in which every variable lies between 0 and an upper bound.

    Variables and constraints are added as whole arrays, since a large model has many thousands.
    """

    def __init__(self) -> None:
        self._uppers: Floats = np.empty(0)
        self._is_integer = np.empty(0, bool)
        self._rows: tuple[_Rows, ...] = ()

    def add_variables(
        self, where: ArrayLike, upper: float = 1, *, integer: bool = False
    ) -> Indices:
        """Add a variable for each true entry of `where`, and return their numbers in its shape."""
        variables, count = np.full(np.shape(where), ABSENT), np.count_nonzero(where)
        variables[np.asarray(where)] = len(self._uppers) + np.arange(count)
        self._uppers = np.append(self._uppers, np.full(count, upper))
        self._is_integer = np.append(self._is_integer, np.full(count, integer))
        return variables

    def add_constraints(
        self, *parts: Summands, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf
    ) -> None:
        """Require that the sum of the parts lies between the bounds, in each of their rows.

        A variable may occur only once in a row.
        """
        variables, coefficients = _joined(parts)
        is_entry = (variables != ABSENT) & (coefficients != 0)
        bounds = (np.broadcast_to(bound, len(variables)) for bound in (lower, upper))
        rows = _Rows(is_entry.sum(axis=1), variables[is_entry], coefficients[is_entry], *bounds)
        self._rows += (rows,)

    def with_equalities(self, *parts: Summands) -> "Milp":
        """Return a copy of this MILP in which the sum of the parts must be 0 in each row."""
        narrower = copy.copy(self)
        narrower.add_constraints(*parts, lower=0, upper=0)
        return narrower

    def minimize(self, *objective: Summands, gap: float, max_nodes: int) -> Floats | None:
        """Return the variables' best values, or `None` if no feasible ones were found.

        Branch and bound stops at the relative optimality `gap`, or after `max_nodes` nodes.
        """
        options = {"mip_rel_gap": gap, "mip_max_nodes": max_nodes}
        return self._run(objective, self._is_integer, options)

    def minimize_relaxation(self, *objective: Summands) -> Floats | None:
        """Solve the linear relaxation, in which no variable has to be an integer."""
        presolve = "on" if len(self._uppers) > _PRESOLVE_ABOVE else "off"
        options = {**_RELAXATION_OPTIONS, "presolve": presolve}
        return self._run(objective, np.zeros_like(self._is_integer), options)

    def _run(
        self, objective: tuple[Summands, ...], is_integer: ArrayLike, options: Mapping[str, Any]
    ) -> Floats | None:
        variables, coefficients = _joined(objective)
        exists = variables != ABSENT
        costs = np.bincount(variables[exists], coefficients[exists], len(self._uppers))
        rows = _Rows(*map(np.concatenate, zip(*self._rows, strict=True)))
        if not (np.isfinite(costs).all() and np.isfinite(rows.coefficients).all()):
            return None  # HiGHS would never return

        highs = highspy.Highs()
        for name, value in {**_OPTIONS, **options}.items():
            highs.setOptionValue(name, value)
        sizes = len(costs), len(rows.lengths), len(rows.columns)
        form = int(highspy.MatrixFormat.kRowwise), int(highspy.ObjSense.kMinimize), 0.0
        bounds = np.zeros(len(costs)), self._uppers, rows.lowers, rows.uppers
        matrix = np.cumsum(rows.lengths) - rows.lengths, rows.columns, rows.coefficients
        arrays: list[Any] = [costs, *bounds, *matrix, is_integer]
        highs.passModel(*sizes, *form, *arrays)
        highs.run()
        if highs.getInfo().primal_solution_status != highspy.kSolutionStatusFeasible:
            return None
        return np.array(highs.getSolution().col_value)


def _joined(parts: tuple[Summands, ...]) -> tuple[Indices, Floats]:
    """Return the variables and the coefficients of the parts side by side, as two matrices."""
    pairs = [
        np.broadcast_arrays(np.atleast_2d(part.variables), part.coefficients) for part in parts
    ]
    variables, coefficients = map(np.hstack, zip(*pairs, strict=True))
    return variables, coefficients.astype(float)
