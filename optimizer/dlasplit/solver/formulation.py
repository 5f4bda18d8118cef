"""The choice of a plan under known costs, written as a MILP. docs/guided.md has the equations."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from dlasplit.cost_model.graph import ON_DLA, Assignment, CostGraph, Floats, Indices, Mask
from dlasplit.cost_model.subgraphs import SubgraphCounter
from dlasplit.figures import Objective
from dlasplit.solver.goal import SolverGoal
from dlasplit.solver.milp import ABSENT, Milp, Summands

SoftLimits = Literal["none", "time", "all"]
"""Which limits may be broken at a penalty. The cap on subgraphs never may."""

_SCALE = 1000
"""The size to which times, shares and squared drifts are scaled, to keep the MILP well conditioned.

For times, it is the sum of each group's fastest choice.
"""

_PENALTY = 1000 * _SCALE  # for breaking a soft limit by its own size


class Formulation:
    """A MILP with a binary variable for each group's choice and a continuous one for each copy.

    `allowed` says which choices, in the columns, each group may take.
    """

    def __init__(
        self,
        cost_graph: CostGraph,
        counter: SubgraphCounter,
        term_ms: Mapping[Objective, Floats],
        allowed: Mask,
    ) -> None:
        self.milp = Milp()
        self._cost_graph, self._counter = cost_graph, counter
        latency_ms = term_ms["latency"]
        layer_ms = latency_ms[: cost_graph.n_layer_terms].reshape(allowed.shape)
        fastest_ms = layer_ms.min(axis=1, where=allowed, initial=np.inf).sum()
        self._units_per_ms = _SCALE / max(fastest_ms, np.abs(latency_ms).max() / _SCALE)
        self._term_ms = term_ms
        self._penalties: list[Summands] = []

        # Exactly one of each group's variables is 1, and so is the caller's only one.
        choices = self.milp.add_variables(cost_graph.with_caller(allowed), integer=True)
        self.milp.add_constraints(Summands(choices), lower=1, upper=1)

        self._choices = choices[:-1]
        """The variable of each group's choices, with a row for each group."""

        self._paid = np.concatenate([self._choices, self._add_copies(choices), [ABSENT]], axis=None)
        """For each cost term, the variable that counts how often it is paid."""

    def add_goal(self, goal: SolverGoal, soft: SoftLimits) -> list[Summands]:
        """Add the goal's limits on subgraphs, DLA share and time, and return its objective."""
        subgraphs = self._add_subgraph_count(goal.max_subgraphs)
        if goal.min_share:
            shares = np.outer(self._cost_graph.shares, ON_DLA) * _SCALE
            negated_share = Summands(self._choices.ravel(), -shares.ravel())
            self._add_limit(negated_share, -goal.min_share * _SCALE, is_soft=soft == "all")
            if soft != "all":  # implied, but the relaxation would pay for half a launch
                self.milp.add_constraints(Summands(subgraphs), lower=1)
        for time, limit_ms in goal.max_ms.items():
            limit = limit_ms * self._units_per_ms
            self._add_limit(self._time({time: 1}), limit, is_soft=soft != "none")
        return self.objective(goal.weights)

    def add_drift_limit(self, squared_drifts: Floats, limit: float, *, is_soft: bool) -> None:
        """Limit the drift, given what each layer term adds to its square."""
        scaled = np.minimum(squared_drifts / limit**2, _SCALE) * _SCALE
        self._add_limit(Summands(self._choices.ravel(), scaled), _SCALE, is_soft=is_soft)

    def objective(self, weights: Mapping[Objective, float]) -> list[Summands]:
        """Return a weighted sum of times, plus the soft limits' penalties."""
        return [self._time(weights), *self._penalties]

    def on_dla(self, groups: Indices, coefficient: float = 1) -> Summands:
        """Return a row for each of the groups that is `coefficient` on the DLA, and else 0."""
        return Summands(self._choices[groups], np.multiply(ON_DLA, coefficient))

    def choice_weights(self, solution: Floats) -> Floats:
        """Return how much of each group, in the rows, a solution gives to each choice."""
        return np.where(self._choices == ABSENT, 0, solution[self._choices])

    def assignment(self, solution: Floats) -> Assignment:
        return tuple(self.choice_weights(solution).argmax(axis=1).tolist())

    def _time(self, weights: Mapping[Objective, float]) -> Summands:
        term_ms = np.sum([weight * self._term_ms[time] for time, weight in weights.items()], axis=0)
        return Summands(self._paid, term_ms * self._units_per_ms)

    def _add_copies(self, choices: Indices) -> Indices:
        """Add a variable for each copy that an edge may need. All its readers share each copy.

        The axes of the result are the edge, the choice that is written and the one that is read.
        """
        milp, ends = self.milp, self._cost_graph.edge_ends
        writers, readers = choices[ends.writers], choices[ends.readers]
        is_wanted = np.logical_or.reduceat(readers != ABSENT, ends.first_readers)
        is_same = np.eye(len(ON_DLA), dtype=bool)
        copies = milp.add_variables((writers != ABSENT)[..., None] & is_wanted[:, None] & ~is_same)

        # A reader's choice is either the writer's too, or that of a copy.
        sources = np.where(is_same, writers[..., None], copies)
        reader, read = np.nonzero(readers != ABSENT)
        milp.add_constraints(
            Summands(sources[ends.edge_of_reader[reader], :, read]),
            _each(readers[reader, read], -1),
            lower=0,
        )

        # Copies are made only from the writer's choice. A single reader needs at most one of them,
        # which gives a tighter relaxation.
        has_one_reader = np.bincount(ends.edge_of_reader) == 1
        is_made = copies != ABSENT
        edge, written = np.nonzero(is_made.any(axis=2) & has_one_reader[:, None])
        milp.add_constraints(
            Summands(copies[edge, written]), _each(writers[edge, written], -1), upper=0
        )
        edge, written, read = np.nonzero(is_made & ~has_one_reader[:, None, None])
        milp.add_constraints(
            _each(copies[edge, written, read]), _each(writers[edge, written], -1), upper=0
        )
        return copies

    def _add_subgraph_count(self, cap: int) -> Indices:
        """Add the variable that counts DLA subgraphs as `SubgraphCounter` does, and return it.

        Each group has a level, which is at least the entries into the DLA on any path up to it.
        """
        milp, groups = self.milp, np.arange(self._cost_graph.n_groups)
        earlier, later = self._counter.links
        levels = milp.add_variables(groups >= 0, cap)
        first, last = np.setdiff1d(groups, later), np.setdiff1d(groups, earlier)
        milp.add_constraints(_each(levels[first]), self.on_dla(first, -1), lower=0)
        rise = _each(levels[later]), _each(levels[earlier], -1)
        milp.add_constraints(*rise, lower=0)
        milp.add_constraints(*rise, self.on_dla(later, -1), self.on_dla(earlier), lower=0)

        subgraphs = milp.add_variables([True], cap, integer=True)
        milp.add_constraints(_each(subgraphs.repeat(len(last))), _each(levels[last], -1), lower=0)
        (self._paid[self._cost_graph.launch_term],) = subgraphs
        return subgraphs

    def _add_limit(self, expression: Summands, upper: float, *, is_soft: bool) -> None:
        excess = self.milp.add_variables([is_soft], np.inf)
        self._penalties += [Summands(excess, _PENALTY / abs(upper))] if is_soft else []
        self.milp.add_constraints(expression, Summands(excess, -1), upper=upper)


def _each(variables: Indices, coefficient: ArrayLike = 1) -> Summands:
    """Return summands with a row for each of the variables."""
    return Summands(variables[:, None], coefficient)
