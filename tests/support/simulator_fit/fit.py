"""Least squares on the logarithms of the times, with a prior around a first guess."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict

import numpy as np
from scipy.optimize import least_squares

from dlasplit_spaces.dla.targets import Chip
from dlasplit_workers.simulator.roofline import Speeds
from tests.support.simulator_fit.observations import Observation
from tests.support.simulator_fit.priors import guess
from tests.support.simulator_fit.setups import choice_of

TimeModel = Callable[[Observation], float]
Parameters = dict[str, float]

# The standard deviations of the logarithms of timings and of first guesses.
_TIMING_SPREAD = 0.1
_ROUGH_TIMING_SPREAD = 0.2
_GUESS_SPREAD = 0.7
_GPU_GAIN_SPREAD = 0.2  # these are ratios of published peaks, so more than guesses


def fit_speeds(chip: Chip, observations: Sequence[Observation]) -> Speeds:
    """Return the simulator's speeds that best explain a chip's observations."""

    def predictor(parameters: Parameters) -> TimeModel:
        speeds = Speeds(**parameters)
        return lambda observation: observation.simulated_ms(speeds)

    return Speeds(**_fit(asdict(guess(chip)), predictor, observations))


def fit_naive(chip: Chip, observations: Sequence[Observation]) -> TimeModel:
    """Fit the baseline: a fixed time, plus arithmetic over a rate for each device and precision."""

    def predictor(parameters: Parameters) -> TimeModel:
        return lambda observation: (
            parameters["fixed_ms"]
            + sum(
                macs / 1e6 / parameters[str(choice)] / getattr(observation.clocks, choice.device)
                for choice, macs in observation.macs.items()
            )
        )

    speeds = guess(chip)
    first = {
        "fixed_ms": speeds.dla_subgraph_ms,
        "gpu:fp32": speeds.gpu_fp16_gmacs * speeds.gpu_fp32_gain,
        "gpu:fp16": speeds.gpu_fp16_gmacs,
        "gpu:int8": speeds.gpu_fp16_gmacs * speeds.gpu_int8_gain,
        "dla:fp16": speeds.dla_fp16_gmacs,
        "dla:int8": speeds.dla_fp16_gmacs * speeds.dla_int8_gain,
    }
    return predictor(_fit(first, predictor, [row for row in observations if row.is_whole]))


def _fit(
    first: Parameters,
    predictor: Callable[[Parameters], TimeModel],
    observations: Sequence[Observation],
) -> Parameters:
    """Return the parameters that minimize the weighted residuals, starting from `first`."""
    # Rows from one series of runs share their errors, so n of them count as the square root of n.
    series = [(row.family, choice_of(row.figure), row.figure.metric) for row in observations]
    sizes = Counter(series)
    spreads = [
        (_ROUGH_TIMING_SPREAD if row.figure.is_rough else _TIMING_SPREAD) * sizes[key] ** 0.25
        for row, key in zip(observations, series, strict=True)
    ]
    slack = [
        _GPU_GAIN_SPREAD if name in ("gpu_fp32_gain", "gpu_int8_gain") else _GUESS_SPREAD
        for name in first
    ]

    def parameters(shifts: Sequence[float]) -> Parameters:
        return {name: first[name] * math.exp(by) for name, by in zip(first, shifts, strict=True)}

    def residuals(shifts: Sequence[float]) -> list[float]:
        predict = predictor(parameters(shifts))
        misses = (math.log(predict(row) / row.figure.ms) for row in observations)
        return [
            *(miss / spread for miss, spread in zip(misses, spreads, strict=True)),
            *(shift / spread for shift, spread in zip(shifts, slack, strict=True)),
        ]

    return parameters(least_squares(residuals, np.zeros(len(first)), ftol=1e-6).x)
