"""Observing each tensor's range over the samples, in one run of the model for each batch.

ONNX Runtime's percentile calibrator does not serve here. As it widens a histogram it can lose the
largest value, which cuts a small tensor's range by a quarter, and it takes longer than the model.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from dlasplit_spaces.accuracy.host import host_errors, load_wide, open_session, widened
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.samples.records import Arrays, Samples
from dlasplit_spaces.space.definition import Calibrator
from dlasplit_spaces.steps import step

_CLIPPED: dict[Calibrator, float] = {"percentile": 1e-5, "minmax": 0}
"""The fraction of a tensor's values that each calibrator lets INT8 clip."""


class Ranges(NamedTuple):
    """The ranges that were observed on the samples, by tensor name."""

    peaks: dict[str, float]
    """The largest magnitude that was seen."""

    limits: dict[str, float]
    """The magnitude at which INT8 is to clip."""


def observe(model: Path, names: Sequence[str], samples: Samples, method: Calibrator) -> Ranges:
    """Run the model on the samples, and return the ranges of the named tensors.

    One batch is in memory at a time, beside the few values that may be clipped.
    """
    runs = len(samples.filled()) // samples.rows
    clipped = _CLIPPED[method] * runs
    largest = {name: np.zeros(1, np.float32) for name in names}
    with step("Calibrating", "run", runs) as calibrating:
        for tensors in calibrating.counting(_tensor_values(model, names, samples) if names else ()):
            for name, kept in largest.items():
                count = max(len(kept), 1 + int(clipped * tensors[name].size))
                largest[name] = _largest(kept, tensors[name], count)
    if broken := [name for name in names if not np.isfinite(largest[name]).all()]:
        raise InputError(
            f"On these samples the model computes NaN or infinity even in FP32, in "
            f"{broken[0]!r}. Check their preprocessing."
        )
    return Ranges(
        {name: float(values.max()) for name, values in largest.items()},
        {name: float(values.min()) for name, values in largest.items()},
    )


def _tensor_values(model: Path, names: Sequence[str], samples: Samples) -> Iterator[Arrays]:
    """Yield the values of the named tensors for each batch, by making them model outputs."""
    exposed = load_wide(model)
    ends = {value.name for value in (*exposed.graph.input, *exposed.graph.output)}
    exposed.graph.output.extend(
        helper.make_empty_tensor_value_info(name) for name in names if name not in ends
    )
    outputs = [value.name for value in exposed.graph.output]
    with host_errors():
        session = open_session(exposed.SerializeToString())
        for batch in map(widened, samples.batches()):
            yield {**batch, **dict(zip(outputs, session.run(None, batch), strict=True))}


def _largest(kept: NDArray[Any], array: NDArray[Any], count: int) -> NDArray[Any]:
    """Return the `count` largest magnitudes in both arrays. NaN sorts last, so it is kept."""
    values = np.concatenate([kept, np.abs(array).ravel()])
    cut = max(0, len(values) - count)
    values.partition(cut)
    return values[cut:].copy()
