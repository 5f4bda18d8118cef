"""Predictions of each family of models, from a fit that saw none of its rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dlasplit_spaces.dla.targets import Chip
from dlasplit_workers.simulator.roofline import Speeds
from tests.support.simulator_fit.fit import fit_naive, fit_speeds
from tests.support.simulator_fit.observations import Observation


class HeldOutPrediction(NamedTuple):
    """A timing, and what a fit that left its family out predicts for it."""

    observation: Observation
    held_out_ms: float
    naive_ms: float
    """The naive baseline's prediction, with the same rows left out."""

    fitted_ms: float
    """The prediction of the fit to all rows, this one included."""


def leave_families_out(
    chip: Chip, observations: Sequence[Observation], fitted: Speeds
) -> Iterator[HeldOutPrediction]:
    """Predict every timing of a whole inference, from a fit to the other families."""
    for family in dict.fromkeys(row.family for row in observations):
        others = [row for row in observations if row.family != family]
        speeds, naive = fit_speeds(chip, others), fit_naive(chip, others)
        for row in observations:
            if row.family == family and row.is_whole:
                yield HeldOutPrediction(
                    row, row.simulated_ms(speeds), naive(row), row.simulated_ms(fitted)
                )
