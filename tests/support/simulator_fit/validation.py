"""Predictions of each family of models, from a fit that saw none of its rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dlasplit_spaces.dla.targets import Chip
from dlasplit_workers.simulator.roofline import Speeds
from tests.support.simulator_fit.fit import fit_naive, fit_speeds
from tests.support.simulator_fit.observations import Observation


class Prediction(NamedTuple):
    observation: Observation
    held_out_ms: float
    naive_ms: float
    """The baseline's, with the same rows left out."""

    fitted_ms: float
    """From the fit to all rows, this one included."""


def leave_families_out(
    chip: Chip, observations: Sequence[Observation], fitted: Speeds
) -> Iterator[Prediction]:
    """Predict every timing of a whole inference."""
    for family in dict.fromkeys(one.family for one in observations):
        others = [one for one in observations if one.family != family]
        speeds, naive = fit_speeds(chip, others), fit_naive(chip, others)
        for one in observations:
            if one.family == family and one.is_whole:
                yield Prediction(
                    one, one.simulated_ms(speeds), naive(one), one.simulated_ms(fitted)
                )
