"""The choice of a plan under known costs, as a mixed-integer program."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from dlasplit.cost_model.graph import ON_DLA, Assignment, CostGraph, Edge, Floats, Part
from dlasplit.cost_model.subgraphs import SubgraphCounter
from dlasplit.solver.goal import SolverGoal
from dlasplit.solver.milp import Milp, Terms

Domains = Sequence[Sequence[int]]
"""The choices that each group may take."""

Soft = Literal["none", "time", "all"]
"""The limits that may be broken, at a price."""

_SIZE = 1000  # of the fastest conceivable plan, in the program's own unit of time
_TIE_BREAK = 1e-3
_PENALTY = 1000 * _SIZE


class Formulation:
    """A whole variable for each group's choice, and a continuous one for each conversion."""

    def __init__(
        self, layout: CostGraph, order: SubgraphCounter, ms: Floats, options: Domains
    ) -> None:
        self.milp = Milp()
        self._layout, self._order = layout, order
        least_ms = sum(min(ms[layout.layer(g, c)] for c in some) for g, some in enumerate(options))
        self._per_ms = _SIZE / max(least_ms, ms.max() / _SIZE)
        self._costs = ms * self._per_ms
        self._penalties: list[tuple[int, float]] = []
        self._seats = [self._choose_one(some) for some in layout.with_outside(options)]
        self._paying = [
            (variable, layout.layer(group, choice))
            for group, seats in enumerate(self._seats[:-1])
            for choice, variable in seats.items()
        ]
        for at, link in enumerate(layout.links):
            self._convert(at, link)

    def add_goal(self, aim: SolverGoal, soft: Soft) -> Terms:
        """Add the aim's limits, and return its objective."""
        subgraphs = self._count_subgraphs(aim.most_subgraphs)
        if aim.least_share:
            shares = enumerate(self._layout.shares)
            lack = [term for group, share in shares for term in self.on_dla(group, -share * _SIZE)]
            self._limit(lack, -aim.least_share * _SIZE, soft == "all")
            if soft != "all":  # implied, but the relaxation would pay for half a launch
                self.milp.add_constraint([(subgraphs, 1)], least=1)
        for part, most_ms in aim.most_ms.items():
            self._limit(self._time(part), most_ms * self._per_ms, soft != "none")
        return self.objective(aim.minimize)

    def limit_drift(self, squares: Floats, most: float, *, softly: bool = False) -> None:
        """`squares` has each layer item's part of the drift's square."""
        parts = np.minimum(squares / most**2, _SIZE) * _SIZE
        terms = [(seat, parts[item]) for seat, item in self._paying if self._layout.is_layer(item)]
        self._limit(terms, _SIZE, softly)

    def objective(self, part: Part) -> Terms:
        return [*self._time(part), *self._time("latency", _TIE_BREAK), *self._penalties]

    def _time(self, part: Part, factor: float = 1) -> Terms:
        variables, items = np.array(self._paying).T
        costs = factor * self._costs[items] * self._layout.parts[part][items]
        return list(zip(variables.tolist(), costs.tolist(), strict=True))

    def on_dla(self, group: int, factor: float = 1) -> list[tuple[int, float]]:
        return [(seat, factor) for choice, seat in self._seats[group].items() if ON_DLA[choice]]

    def dla_parts(self, values: Floats) -> Floats:
        """How much of each group a solution of the relaxation has on the DLA."""
        groups = range(self._layout.outside)
        return np.array([sum(values[seat] for seat, _ in self.on_dla(group)) for group in groups])

    def used(self, values: Floats) -> list[set[int]]:
        seats = self._seats[:-1]
        return [{choice for choice, seat in some.items() if values[seat] > 1e-3} for some in seats]

    def assignment(self, values: Floats) -> Assignment:
        return tuple(min(choices) for choices in self.used(values))

    def _choose_one(self, choices: Sequence[int]) -> dict[int, int]:
        seats = {choice: self.milp.variable(whole=True) for choice in choices}
        self.milp.add_constraint(((seat, 1) for seat in seats.values()), least=1, most=1)
        return seats

    def _convert(self, at: int, link: Edge) -> None:
        """What a reader's choice lacks must come from the writer's. All readers share each copy."""
        add_constraint, written = self.milp.add_constraint, self._seats[link.writer]
        wanted = sorted({choice for reader in link.readers for choice in self._seats[reader]})
        copies = {(a, b): self.milp.variable() for a in written for b in wanted if a != b}
        self._paying += ((v, self._layout.conversion(at, *pair)) for pair, v in copies.items())
        for reader in link.readers:
            for b, seat in self._seats[reader].items():
                sources = ((copies.get((a, b), written[a]), 1) for a in written)
                add_constraint([*sources, (seat, -1)], least=0)
        for a, seat in written.items():
            made = [(copies[a, b], 1) for b in wanted if a != b]
            for together in [made] if len(link.readers) == 1 else ([one] for one in made):
                add_constraint([*together, (seat, -1)], most=0)

    def _count_subgraphs(self, most: int) -> int:
        """Each group has a level: the most entries into the DLA on any path up to it."""
        add_constraint, all_sources = self.milp.add_constraint, self._order.sources
        levels = [self.milp.variable(most) for _ in all_sources]
        for group, sources in enumerate(all_sources):
            entry = [(levels[group], 1), *self.on_dla(group, -1)]
            if not sources:
                add_constraint(entry, least=0)
            for source in sources:
                add_constraint([(levels[group], 1), (levels[source], -1)], least=0)
                add_constraint([*entry, (levels[source], -1), *self.on_dla(source)], least=0)
        subgraphs = self.milp.variable(most, whole=True)
        for last in sorted(set(range(len(levels))).difference(*all_sources)):
            add_constraint([(subgraphs, 1), (levels[last], -1)], least=0)
        self._paying.append((subgraphs, self._layout.launch))
        return subgraphs

    def _limit(self, terms: Iterable[tuple[int, float]], most: float, softly: bool) -> None:
        if softly:
            excess = self.milp.variable(np.inf)
            self._penalties.append((excess, _PENALTY / abs(most)))
            terms = [*terms, (excess, -1)]
        self.milp.add_constraint(terms, most=most)
