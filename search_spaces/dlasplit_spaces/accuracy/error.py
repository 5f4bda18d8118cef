"""Comparing two computations that should differ by rounding alone."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

TOLERANCE = 1e-4
"""The largest relative error in FP32 that still counts as rounding."""

_SPREAD = 3  # wide enough to reach both ends of every Clip


def random_input(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: DTypeLike = np.float32
) -> NDArray[Any]:
    """Return noise for floats and booleans, and zeros for integers, which may be indices."""
    noise = np.asarray(_SPREAD * rng.standard_normal(shape, np.float32))
    if np.dtype(dtype).kind == "b":
        return np.asarray(noise > 0)
    return np.zeros(shape, dtype) if np.dtype(dtype).kind in "iu" else noise.astype(dtype)


def relative_error(found: NDArray[Any], expected: NDArray[Any]) -> float:
    """Return the relative L2 error. It is infinite for another shape, and for a stray NaN."""
    if found.shape != expected.shape:
        return math.inf
    if np.array_equal(found, expected, equal_nan=found.dtype.kind == "f"):
        return 0.0
    wanted = expected.astype(float)
    error = float(np.linalg.norm(found - wanted) / (np.linalg.norm(wanted) or 1))
    return math.inf if math.isnan(error) else error
