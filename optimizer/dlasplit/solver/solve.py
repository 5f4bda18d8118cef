"""The best plan under known costs.

A small graph is solved whole. A larger one is first narrowed by linear relaxations, since the
program's size, not its difficulty, is what takes the time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import get_args

import numpy as np

from dlasplit.cost_model.graph import ON_DLA, Assignment, CostGraph, Floats
from dlasplit.cost_model.subgraphs import SubgraphCounter
from dlasplit.solver.formulation import Domains, Formulation, Soft
from dlasplit.solver.goal import SolverGoal

_WHOLE_UP_TO = 40
"""Groups. Beyond that, precisions are shortlisted before the devices are chosen."""

_FREE_DEVICES = 128
"""Beyond that many groups with a choice of device, the relaxation decides most of them."""

_GAP = 0.002
_NODES = 500


@dataclass(frozen=True)
class Solver:
    layout: CostGraph
    order: SubgraphCounter
    ms: Floats
    squares: Floats | None = None
    """Each layer item's part of the drift's square."""

    def best(self, aim: SolverGoal, options: Domains, shortlist: Domains) -> Assignment | None:
        """Devices are chosen among the shortlist, and then the precisions among all options.

        Where no plan keeps the limits, it gives one that breaks them least.
        """
        pairs = zip(options, shortlist, strict=True)
        listed = [[choice for choice in few if choice in some] or some for some, few in pairs]
        rough = self.exactly(aim, listed, narrow=True)
        if not rough or listed == options:
            return rough
        return self.exactly(aim, _on_devices(options, [ON_DLA[c] for c in rough])) or rough

    def exactly(
        self,
        aim: SolverGoal,
        options: Domains,
        *,
        narrow: bool = False,
        gap: float = _GAP,
        nodes: int = _NODES,
    ) -> Assignment | None:
        for soft in get_args(Soft):
            formulation = self._formulate(options, aim.most_drift, soft == "all")
            objective = formulation.add_goal(aim, soft)
            if narrow and sum(map(_has_both, options)) > _FREE_DEVICES:
                if (relaxed := formulation.milp.relax(objective)) is None:
                    continue
                _narrow(formulation, options, formulation.dla_parts(relaxed))
            if (values := formulation.milp.minimize(objective, gap=gap, nodes=nodes)) is not None:
                return formulation.assignment(values)
        return None

    def drift(self, assignment: Assignment) -> float:
        items = self.layout.layers(assignment)
        return 0 if self.squares is None else float(np.sqrt(self.squares[items].sum()))

    def shortlist(self, options: Domains, aim: SolverGoal) -> Domains:
        """The choices that are best with all on the GPU, or with all that can be on the DLA.

        The two devices share a limit on drift, so each is tried with more and with less of it.
        """
        if len(options) <= _WHOLE_UP_TO:
            return options
        kept: list[set[int]] = [set() for _ in options]
        drifts = [None, aim.most_drift, aim.most_drift / 2] if aim.most_drift else [None]
        for on_dla, most_drift in product((False, True), drifts):
            formulation = self._formulate(
                _on_devices(options, [on_dla] * len(options)), most_drift, True
            )
            for part in {"latency", aim.minimize}:
                values = formulation.milp.relax(formulation.objective(part))
                assert values is not None
                kept = [old | new for old, new in zip(kept, formulation.used(values), strict=True)]
        return [sorted(some) for some in kept]

    def _formulate(self, options: Domains, most_drift: float | None, softly: bool) -> Formulation:
        formulation = Formulation(self.layout, self.order, self.ms, options)
        if most_drift and self.squares is not None:
            formulation.limit_drift(self.squares, most_drift, softly=softly)
        return formulation


def _narrow(formulation: Formulation, options: Domains, dla_parts: Floats) -> None:
    """Free the groups near the relaxation's borders, and blocks of those that it left undecided."""
    groups = [group for group, some in enumerate(options) if _has_both(some)]
    parts = dla_parts[groups].round(3)
    undecided = parts % 1 > 0
    borders = np.flatnonzero(np.diff(parts, prepend=0, append=0)) - 0.5
    distance = np.abs(np.arange(len(groups))[:, None] - borders).min(axis=1, initial=len(groups))
    free = np.zeros(len(groups), bool)
    free[np.argsort(distance, kind="stable")[: _FREE_DEVICES // 2]] = True
    block = 1 + int(undecided.sum()) // (_FREE_DEVICES // 2)
    for at, group in enumerate(groups):
        if free[at]:
            continue
        if not undecided[at]:
            formulation.milp.add_constraint(
                formulation.on_dla(group), least=parts[at], most=parts[at]
            )
        elif at % block and undecided[at - 1]:
            alike = [*formulation.on_dla(group), *formulation.on_dla(groups[at - 1], -1)]
            formulation.milp.add_constraint(alike, least=0, most=0)


def _on_devices(options: Domains, on_dla: list[bool]) -> Domains:
    """Each group's choices on the device named, or all of them if it has none there."""
    pairs = zip(options, on_dla, strict=True)
    return [[choice for choice in some if ON_DLA[choice] == dla] or some for some, dla in pairs]


def _has_both(choices: Sequence[int]) -> bool:
    return len({ON_DLA[choice] for choice in choices}) > 1
