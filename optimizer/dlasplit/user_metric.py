"""The accuracy metric of `--metric`: a function of the user's own, or the built-in `top1`."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.samples.records import Arrays
from dlasplit_workers.specs import import_named

Metric = Callable[[Arrays, Arrays, Sequence[str]], float]
"""A metric takes the outputs, those in FP32 and the samples' names. Higher is better."""


def top1(outputs: Arrays, expected: Arrays, names: Sequence[str]) -> float:
    """Return how often the first output picks the same class as in FP32, along dimension 1."""
    name = next(iter(expected))
    if expected[name].ndim < 2 or expected[name].shape[1] < 2:
        raise InputError(
            f"top1 finds no classes in dimension 1 of {name!r}. Write your own metric."
        )
    return float(np.mean(outputs[name].argmax(1) == expected[name].argmax(1)))


def score(metric: str, outputs: Arrays, expected: Arrays, names: Sequence[str]) -> float:
    """Call the metric of this name, and turn its faults into messages for the user."""
    function: Metric = top1 if metric == "top1" else import_named(metric, "metric")
    try:
        value = float(function(outputs, expected, names))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The metric {metric} failed with {error!r}. It is called with the outputs by name, "
            "FP32's outputs and the samples' names, and must return a number."
        ) from error
    if not math.isfinite(value):
        raise InputError(f"The metric {metric} gave {value}. Make it return a finite number.")
    return value
