"""Drift: the relative L2 error of a model's worst output.

This file goes into bundles as it is, so it keeps to Python 3.8 and NumPy.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

GAP = 16
"""Channels that are this many times smaller than the next larger ones are judged apart."""

MOST_BANDS = 3
LEAST_VALUES = 16
"""A channel with fewer is small by chance, and is not judged apart."""


def drift(
    outputs: Mapping[str, Any],
    expected: Mapping[str, Any],
    sections: Mapping[str, Sequence[int]] | None = None,
) -> float:
    """Infinite if an output is not finite. An output that changes its shape has drifted by 1.

    `sections` gives an axis and then the places at which to cut an output, to judge each part.
    """
    drifts: list[float] = []
    for name in expected:
        found, wanted = np.asarray(outputs[name]), np.asarray(expected[name])
        axis, *seams = (sections or {}).get(name, [0])
        if seams and found.shape == wanted.shape:
            drifts += map(_of_output, np.split(found, seams, axis), np.split(wanted, seams, axis))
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
    """The channels, from the largest down, cut wherever their size falls by the gap."""
    order = np.argsort(-energies)[: np.count_nonzero(energies)]
    gaps = np.flatnonzero(energies[order[:-1]] > GAP**2 * energies[order[1:]]) + 1
    yield from filter(len, np.split(order, gaps[: MOST_BANDS - 1]))
