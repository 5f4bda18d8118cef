"""Least squares on the logarithms of the times, held near the first guess where data is thin."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict

import numpy as np
from scipy.optimize import least_squares  # type: ignore[import-untyped]

from dlasplit_spaces.dla.targets import Chip
from dlasplit_workers.simulator.roofline import Speeds
from tests.support.simulator_fit.observations import Observation
from tests.support.simulator_fit.priors import guess
from tests.support.simulator_fit.setups import choice_of

Predictor = Callable[[Observation], float]
Parameters = dict[str, float]

# How far the logarithm of each is expected to be off.
_TIMING_SPREAD = 0.1
_ROUGH_TIMING_SPREAD = 0.2
_GUESS_SPREAD = 0.7
_GPU_GAIN_SPREAD = 0.2  # these are ratios of published peaks, so more than guesses


def fit_speeds(chip: Chip, observations: Sequence[Observation]) -> Speeds:
    def predictor(parameters: Parameters) -> Predictor:
        speeds = Speeds(**parameters)
        return lambda observation: observation.simulated_ms(speeds)

    return Speeds(**_fit(asdict(guess(chip)), predictor, observations))


def fit_naive(chip: Chip, observations: Sequence[Observation]) -> Predictor:
    """The baseline: a fixed time, plus arithmetic over a rate for each device and precision."""

    def predictor(parameters: Parameters) -> Predictor:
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
    return predictor(_fit(first, predictor, [one for one in observations if one.is_whole]))


def _fit(
    first: Parameters,
    predictor: Callable[[Parameters], Predictor],
    observations: Sequence[Observation],
) -> Parameters:
    # Rows from one series of runs share their errors, so n of them count as the root of n.
    series = [(one.family, choice_of(one.figure), one.figure.metric) for one in observations]
    sizes = Counter(series)
    spreads = [
        (_ROUGH_TIMING_SPREAD if one.figure.is_rough else _TIMING_SPREAD) * sizes[key] ** 0.25
        for one, key in zip(observations, series, strict=True)
    ]
    slack = [
        _GPU_GAIN_SPREAD if name in ("gpu_fp32_gain", "gpu_int8_gain") else _GUESS_SPREAD
        for name in first
    ]

    def parameters(shifts: Sequence[float]) -> Parameters:
        return {name: first[name] * math.exp(by) for name, by in zip(first, shifts, strict=True)}

    def residuals(shifts: Sequence[float]) -> list[float]:
        predict = predictor(parameters(shifts))
        misses = (math.log(predict(one) / one.figure.ms) for one in observations)
        return [
            *(miss / spread for miss, spread in zip(misses, spreads, strict=True)),
            *(shift / spread for shift, spread in zip(shifts, slack, strict=True)),
        ]

    return parameters(least_squares(residuals, np.zeros(len(first)), ftol=1e-6).x)
