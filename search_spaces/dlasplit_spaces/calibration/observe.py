"""Observing each tensor's range over the samples, in one run of the model for each batch.

ONNX Runtime's calibrators do not serve here. Each would need a pass of its own, and each takes
longer than the model. As one widens a histogram it can also lose the largest value.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from onnx import helper

from dlasplit_spaces.accuracy.host import host_errors, load_wide, open_session, widened
from dlasplit_spaces.calibration.magnitudes import Magnitudes
from dlasplit_spaces.calibration.methods import METHODS
from dlasplit_spaces.calibration.scales import Ranges
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.samples.records import Arrays, Samples
from dlasplit_spaces.space.definition import Method
from dlasplit_spaces.steps import step


class Observer:
    """A record of some tensors' magnitudes, from which any calibrator can take its ranges."""

    def __init__(self, model: Path, names: Sequence[str], runs: int) -> None:
        """`runs` is the number of batches in all the samples that will be added."""
        self._model = model
        self._seen = {name: Magnitudes(runs) for name in names}
        self._inputs_and_outputs = set[str]()

    def add(self, samples: Samples) -> None:
        """Run the model on more samples. One batch is in memory at a time.

        An inner tensor that holds infinity, as masked attention does, is left without a range.
        """
        if not self._seen or not samples:
            return
        with step("Calibrating", "run", runs_in(samples)) as calibrating:
            for tensors in calibrating.counting(self._tensor_values(samples)):
                for name in [n for n, seen in self._seen.items() if not seen.add(tensors[n])]:
                    if name in self._inputs_and_outputs or np.isnan(tensors[name]).any():
                        raise InputError(
                            f"On these samples the model computes NaN or infinity even in FP32, "
                            f"in {name!r}. Check their preprocessing."
                        )
                    del self._seen[name]

    def ranges(self, method: Method) -> Ranges:
        """Return the ranges that a calibrator finds in all the samples so far."""
        return Ranges(
            {name: seen.peak for name, seen in self._seen.items()},
            # A percentile is 0 for a tensor that nearly always is.
            {name: METHODS[method](seen) or seen.peak for name, seen in self._seen.items()},
        )

    def _tensor_values(self, samples: Samples) -> Iterator[Arrays]:
        """Yield the values of the tensors for each batch, by making them model outputs."""
        exposed = load_wide(self._model)
        self._inputs_and_outputs = {
            value.name for value in (*exposed.graph.input, *exposed.graph.output)
        }
        exposed.graph.output.extend(
            helper.make_empty_tensor_value_info(name)
            for name in self._seen
            if name not in self._inputs_and_outputs
        )
        outputs = [value.name for value in exposed.graph.output]
        with host_errors():
            session = open_session(exposed.SerializeToString())
            for batch in map(widened, samples.batches()):
                yield {**batch, **dict(zip(outputs, session.run(None, batch), strict=True))}


def observe(model: Path, names: Sequence[str], samples: Samples, method: Method) -> Ranges:
    """Run the model on the samples, and return one calibrator's ranges of the named tensors."""
    observer = Observer(model, names, runs_in(samples))
    observer.add(samples)
    return observer.ranges(method)


def runs_in(samples: Samples) -> int:
    """Return the number of batches that the samples fill."""
    return len(samples.filled()) // samples.rows
