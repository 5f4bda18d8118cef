"""What a plan's drift will be: the host's estimates, corrected by the engines that were measured.

A drift's square is taken to be a sum over the groups, so the cost model's own fit serves.
"""

from collections.abc import Sequence

import numpy as np

from dlasplit.cost_model.graph import ON_DLA, CostGraph, Floats, Indices
from dlasplit.cost_model.observations import Observations, SumObservation
from dlasplit.cost_model.posterior import CostModel
from dlasplit.cost_model.shared_index import SharedAssignment, SharedIndex
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import CHOICES

_LEAST = 1e-6
_DEVICE_SPREAD = 0.3
_UNEXPLAINED = 5
"""A drift that is this many times what rounding explains comes from a layer that is wrong."""


class _HostPrior:
    """A group's two devices are twins. Each precision may be off as a whole."""

    shape_spread = 0.8
    causes = 2

    def __init__(self, index: SharedIndex) -> None:
        harms = {
            number: layout.space.harms[group.name]
            for layout, numbers in index.groups.items()
            for number, group in zip(numbers, layout.space.groups, strict=True)
        }.values()
        self.squares = np.array([getattr(h, c.precision, 0) ** 2 for h in harms for c in CHOICES])
        each = [(c.precision == "int8", c.precision == "fp16") for c in CHOICES]
        self._slopes = np.tile(np.array(each) * (0.7, 1.5), (len(harms), 1))
        twin = [CHOICES.index(choice._replace(device="gpu")) for choice in CHOICES]
        self.shape_of = (np.arange(len(harms))[:, None] * len(CHOICES) + twin).ravel()

    def around(self, causes: Floats) -> tuple[Floats, Floats]:
        return np.log(np.maximum(self.squares, _LEAST**2)), self._slopes


class DriftModel:
    def __init__(
        self, index: SharedIndex, trials: Sequence[TrialView], rng: np.random.Generator, boards: int
    ) -> None:
        self._index, prior = index, _HostPrior(index)
        measured = [
            (one.number, index.seats(one.plan, one.measurement.placement), one.figures.drift)
            for one in trials
            if one.measurement and one.figures and one.figures.drift
        ]
        ratios = {
            number: drift / np.sqrt(prior.squares[_items(assignment)].sum() + 0.002**2)
            for number, assignment, drift in measured
        }
        on_gpu = {
            n for n, assignment, _ in measured if not any(ON_DLA[c] for c in assignment.values())
        }
        usual = max([1, *(ratios[number] for number in on_gpu)])

        self.wrong = {number for number, ratio in ratios.items() if ratio > _UNEXPLAINED * usual}
        """The trials in which the DLA has computed something else."""

        totals = [
            SumObservation(_items(assignment), np.ones(len(assignment)), drift**2, 0.1**2)
            for number, assignment, drift in measured
            if number not in self.wrong
        ]
        none, every = np.zeros(len(prior.squares)), np.ones(len(prior.squares))
        evidence = Observations(
            log_ms=none,
            precision=none,
            totals=totals,
            paid=every,
            twin_spread=_DEVICE_SPREAD,
            noise=0,
        )
        model = CostModel(prior, evidence)
        self.squares = model.median_ms
        self.factors = model.draw(rng, boards)

    def items_of(self, layout: CostGraph) -> Indices:
        """Where a form's layer items are among `squares`."""
        groups, width = self._index.groups[layout], len(CHOICES)
        return np.array([group * width + choice for group in groups for choice in range(width)])

    def drift(self, seats: SharedAssignment) -> Floats:
        items = _items(seats)
        squares = self.squares[items]
        return np.asarray(
            np.sqrt(squares.sum() * np.exp(squares @ self.factors[items] / squares.sum()))
        )


def _items(seats: SharedAssignment) -> Indices:
    return np.array([group * len(CHOICES) + choice for group, choice in seats.items()])
