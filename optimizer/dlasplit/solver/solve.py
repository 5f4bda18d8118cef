"""Finding the best assignment under known costs.

A small graph is solved as one MILP. For a larger one, linear relaxations first remove most of the
variables, since the time goes with the MILP's size rather than its difficulty.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np

from dlasplit.cost_model.graph import ON_DLA, Assignment, CostGraph, Domains, Floats, as_mask
from dlasplit.cost_model.subgraphs import SubgraphCounter
from dlasplit.figures import Objective
from dlasplit.solver.formulation import Formulation, SoftLimits
from dlasplit.solver.goal import SolverGoal
from dlasplit.solver.milp import Summands

_SHORTLIST_ABOVE = 40
"""With more groups than this, precisions are shortlisted before the devices are chosen."""

_FREE_DEVICES = 64
_FREE_DEVICES_IF_ROUGH = 12
"""How many groups the MILP is free to put on either device.

If over twice as many could go to either, the relaxation decides the others.
"""

MOST_BLOCKS_IF_ROUGH = 400
"""With more groups than this, neighbours share one device in a rough solution's relaxation."""

_DRIFT_EASING = 1.1  # while the devices are chosen, since the precisions are chosen again
_GAP = 0.004
_MAX_NODES = 40


@dataclass(frozen=True)
class Solver:
    """Finds assignments for one variant, under one value for each cost term."""

    cost_graph: CostGraph
    counter: SubgraphCounter
    term_ms: Mapping[Objective, Floats]
    """What each term adds to each time."""

    squared_drifts: Floats | None = None
    """What each layer term adds to the square of the drift, if that is known."""

    def solve(
        self, goal: SolverGoal, domains: Domains, shortlist: Domains, *, is_rough: bool = False
    ) -> Assignment | None:
        """Choose the devices among the shortlist, and then the precisions among all the domains.

        A rough solution leaves more to the relaxation, and takes a fraction of the time.
        """
        solve_milp = partial(
            self.solve_milp,
            n_free=_FREE_DEVICES_IF_ROUGH if is_rough else _FREE_DEVICES,
            n_blocks=MOST_BLOCKS_IF_ROUGH if is_rough else None,
        )
        shortlisted = [
            [choice for choice in listed if choice in domain] or domain
            for domain, listed in zip(domains, shortlist, strict=True)
        ]
        if shortlisted == domains:
            return solve_milp(goal, domains)
        eased = replace(goal, max_drift=goal.max_drift and goal.max_drift * _DRIFT_EASING)
        if not (placed := solve_milp(eased, shortlisted)):
            return None
        on_same_devices = _on_devices(domains, [ON_DLA[choice] for choice in placed])
        weights = self._relaxed(goal, on_same_devices)
        # A group that the relaxation divides gets the higher precision, which comes first.
        return placed if weights is None else tuple((weights > 1e-3).argmax(axis=1).tolist())

    def solve_milp(
        self,
        goal: SolverGoal,
        domains: Domains,
        *,
        n_free: int | None = None,
        n_blocks: int | None = None,
        gap: float = _GAP,
        max_nodes: int = _MAX_NODES,
    ) -> Assignment | None:
        """Return the best assignment within the domains or, if none keeps the limits, the nearest.

        The limits on time give way first. With `n_free`, the relaxation decides the devices of all
        but that many groups of a large graph. With `n_blocks`, it decides them for about that many
        blocks of neighbouring groups.
        """
        for soft in get_args(SoftLimits):
            formulation = self._formulate(domains, goal.max_drift, is_soft=soft == "all")
            milp, objective = formulation.milp, formulation.add_goal(goal, soft)
            if n_free and sum(map(_has_both_devices, domains)) > 2 * n_free:
                coarse = milp.with_equalities(*_shared_devices(formulation, domains, n_blocks))
                if (relaxed := coarse.minimize_relaxation(*objective)) is None:
                    continue
                dla_fractions = formulation.choice_weights(relaxed) @ ON_DLA
                _fix_most_devices(formulation, domains, dla_fractions, n_free)
            if (solution := milp.minimize(*objective, gap=gap, max_nodes=max_nodes)) is not None:
                return formulation.assignment(solution)
        return None

    def shortlist(self, goal: SolverGoal, domains: Domains) -> Domains:
        """Return each group's most promising choice on each device, or all in a small graph.

        That is its choice with all groups on the GPU, or all possible on the DLA. The two devices
        share a limit on drift, so under one the relaxation of the whole problem comes first.
        """
        if len(domains) <= _SHORTLIST_ABOVE and not goal.max_drift:
            return domains
        weights = self._relaxed(goal, domains) if goal.max_drift else None
        weights = np.zeros((len(domains), len(ON_DLA))) if weights is None else 100 * weights
        # A limit on latency makes the fastest precision the best, whatever is minimized.
        objective = replace(goal, minimize="latency") if goal.max_ms else goal
        for on_dla in (False, True):
            on_one_device = _on_devices(domains, [on_dla] * len(domains))
            formulation = self._formulate(on_one_device, goal.max_drift, is_soft=True)
            solution = formulation.milp.minimize_relaxation(
                *formulation.objective(objective.weights)
            )
            assert solution is not None
            weights += formulation.choice_weights(solution)
        on_each_device = (_on_devices(domains, [on_dla] * len(domains)) for on_dla in (False, True))
        return [
            sorted({max(choices, key=of_group.__getitem__) for choices in by_device})
            for of_group, *by_device in zip(weights, *on_each_device, strict=True)
        ]

    def _relaxed(self, goal: SolverGoal, domains: Domains) -> Floats | None:
        """Return the weight of each group's choices in the linear relaxation of `solve_milp`."""
        for soft in get_args(SoftLimits):
            formulation = self._formulate(domains, goal.max_drift, is_soft=soft == "all")
            solution = formulation.milp.minimize_relaxation(*formulation.add_goal(goal, soft))
            if solution is not None:
                return formulation.choice_weights(solution)
        return None

    def _formulate(
        self, domains: Domains, drift_limit: float | None, *, is_soft: bool
    ) -> Formulation:
        formulation = Formulation(self.cost_graph, self.counter, self.term_ms, as_mask(domains))
        if drift_limit and self.squared_drifts is not None:
            formulation.add_drift_limit(self.squared_drifts, drift_limit, is_soft=is_soft)
        return formulation


def _shared_devices(
    formulation: Formulation, domains: Domains, n_blocks: int | None
) -> tuple[Summands, Summands]:
    """Return rows that are 0 if the neighbours in each block of groups are on one device."""
    is_movable = np.array(list(map(_has_both_devices, domains)))
    block_size = math.ceil(is_movable.sum() / n_blocks) if n_blocks else 1
    follows = np.arange(len(domains)) % block_size > 0
    groups = np.flatnonzero(follows & is_movable & np.roll(is_movable, 1))
    return formulation.on_dla(groups), formulation.on_dla(groups - 1, -1)


def _fix_most_devices(
    formulation: Formulation, domains: Domains, dla_fractions: Floats, n_free: int
) -> None:
    """Constrain most groups' devices by a solution of the relaxation.

    The groups nearest to a change of device stay free. Of the others, those that the relaxation put
    wholly on one device stay there, and those that it left fractional move together in blocks.
    """
    groups = np.flatnonzero(list(map(_has_both_devices, domains)))
    fractions = dla_fractions[groups].round(3)
    is_fractional = fractions % 1 > 0
    borders = np.flatnonzero(np.diff(fractions, prepend=0, append=0)) - 0.5
    distances = np.abs(np.arange(len(groups))[:, None] - borders).min(axis=1, initial=len(groups))
    is_free = np.zeros(len(groups), bool)
    is_free[np.argsort(distances, kind="stable")[:n_free]] = True
    is_fixed = ~is_free & ~is_fractional
    formulation.milp.add_constraints(
        formulation.on_dla(groups[is_fixed]), lower=fractions[is_fixed], upper=fractions[is_fixed]
    )
    block_size = 1 + int(is_fractional.sum()) // n_free
    follows = np.arange(len(groups)) % block_size > 0
    tied = np.flatnonzero(follows & ~is_free & is_fractional & np.roll(is_fractional, 1))
    formulation.milp.add_constraints(
        formulation.on_dla(groups[tied]), formulation.on_dla(groups[tied - 1], -1), lower=0, upper=0
    )


def _on_devices(domains: Domains, on_dla: Sequence[bool]) -> Domains:
    """Return each group's choices on the device given for it, or all if it has none there."""
    return [
        [choice for choice in domain if ON_DLA[choice] == is_dla] or domain
        for domain, is_dla in zip(domains, on_dla, strict=True)
    ]


def _has_both_devices(domain: Sequence[int]) -> bool:
    return len({ON_DLA[choice] for choice in domain}) > 1
