"""Drift: the relative L2 error of a model's worst output.

This file goes into bundles as it is, so it keeps to Python 3.8 and NumPy.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

GAP = 16
"""Channels that are this many times smaller than the next larger ones form a separate band."""

MOST_BANDS = 3
LEAST_VALUES = 16
"""The fewest values in a channel that can form a band. With fewer it may be small by chance."""


def drift(
    outputs: Mapping[str, Any],
    expected: Mapping[str, Any],
    sections: Mapping[str, Sequence[int]] | None = None,
) -> float:
    """Return the largest relative L2 error of any output, or of any band of its channels.

    The drift is infinite if an output is not finite, and 1 if an output changes its shape. For an
    output of integers it is the fraction that differ. `sections` gives, for some outputs, an axis
    and then the offsets at which to cut it, so that each part is compared separately.
    """
    drifts: list[float] = []
    for name in expected:
        found, wanted = np.asarray(outputs[name]), np.asarray(expected[name])
        axis, *offsets = (sections or {}).get(name, [0])
        if offsets and found.shape == wanted.shape:
            drifts += map(
                _of_output, np.split(found, offsets, axis), np.split(wanted, offsets, axis)
            )
        else:
            drifts.append(_of_output(found, wanted))
    return max(drifts)


def _of_output(found: Any, expected: Any) -> float:
    if not np.isfinite(found).all():
        return float("inf")
    if found.shape != expected.shape:
        return 1.0
    if not expected.size:
        return 0.0
    if expected.dtype.kind != "f":
        return float(np.mean(found != expected))
    errors = np.square(np.subtract(found, expected, dtype=np.float64))
    energies = np.square(expected, dtype=np.float64)
    ratios = [errors.sum() / energies.sum() if energies.any() else float(errors.any())]
    for axis in range(1, expected.ndim):
        # Logits, which have one value for each sample in a channel, are one band.
        if (
            expected[0].size > expected.shape[axis]
            and expected.size >= LEAST_VALUES * expected.shape[axis]
        ):
            others = tuple(other for other in range(expected.ndim) if other != axis)
            error, energy = errors.sum(others), energies.sum(others)
            ratios += [error[band].sum() / energy[band].sum() for band in _bands(energy)]
    return float(np.sqrt(max(ratios)))


def _bands(energies: Any) -> Iterator[Any]:
    """Yield groups of channel indices, largest first, cut wherever the size falls by `GAP`."""
    order = np.argsort(-energies)[: np.count_nonzero(energies)]
    gaps = np.flatnonzero(energies[order[:-1]] > GAP**2 * energies[order[1:]]) + 1
    yield from filter(len, np.split(order, gaps[: MOST_BANDS - 1]))
