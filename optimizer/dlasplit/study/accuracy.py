"""Comparing an engine's outputs on the study's samples with those of the model in FP32."""

import math
import zipfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from dlasplit.disk import flush
from dlasplit.study.serialization import damaged
from dlasplit.study.settings import Settings
from dlasplit.study.trials import BuildRecord
from dlasplit.user_metric import score
from dlasplit_spaces.accuracy.batches import joined, read_batches, write_batches
from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.sections import sections
from dlasplit_spaces.errors import InputError, RunError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.samples.records import Arrays, Samples
from dlasplit_workers.board import OUTPUTS_FILE, Failure, Measurement

SAMPLES_FILE = "samples.npz"
EXPECTED_FILE = "expected.npz"

_MORE_THAN_ROUNDING = 0.25
_UNREADABLE = (ValueError, LookupError, EOFError, zipfile.BadZipFile)


def write_reference_outputs(folder: Path, model: Path, samples: Samples) -> None:
    """Store the samples, and the model's outputs for them in FP32."""
    from dlasplit_spaces.accuracy.host import run_on_host

    write_batches(folder / SAMPLES_FILE, samples.batches())
    write_batches(folder / EXPECTED_FILE, run_on_host(model, read_batches(folder / SAMPLES_FILE)))
    flush(folder / SAMPLES_FILE, folder / EXPECTED_FILE)


def check_stripped(folder: Path, source: Path) -> None:
    """Refuse a model that computes something else without its Q/DQ nodes.

    The reference outputs come from the model without them, and would be wrong.
    """
    from dlasplit_spaces.accuracy.host import run_on_host

    original = joined(list(run_on_host(source, read_batches(folder / SAMPLES_FILE))))
    stripped = joined(list(read_batches(folder / EXPECTED_FILE)))
    found = {name: stripped[name].ravel() for name in stripped}
    apart = drift(found, {name: original[name].ravel() for name in stripped})
    if apart > _MORE_THAN_ROUNDING:
        raise InputError(
            f"Without its Q/DQ nodes, {source} computes something else: the error is {apart:.0%}. "
            "Their ranges stand in for activations that its quantizer dropped. Quantize it with "
            "those kept, or search the model as it was before."
        )


class AccuracyChecker:
    """Works out the drift and the user's metric from the outputs that a board returns."""

    def __init__(self, folder: Path, settings: Settings, graph: Graph) -> None:
        self._sections, self._needs_outputs = sections(graph), settings.has_explicit_accuracy_limit
        self._folder, self._names, self._metric = folder, settings.samples, settings.goal.metric

    def check(self) -> None:
        """Raise `InputError` now for anything that would keep the outputs from being compared."""
        if not self._names:
            return
        self._read(SAMPLES_FILE)
        expected = joined(self._expected)
        if drift(expected, expected) == math.inf:
            raise InputError(
                "On some samples the model gives NaN or infinity even in FP32. "
                "Check their preprocessing."
            )
        if self._metric:
            self._score(expected, expected)

    def with_accuracy(self, record: BuildRecord, job_folder: Path) -> BuildRecord:
        """Return the record with its accuracy, if the board left outputs, and delete those."""
        file = job_folder / OUTPUTS_FILE
        if not self._names or not isinstance(record.outcome, Measurement):
            return record
        if not file.exists():
            if self._needs_outputs:
                raise RunError(
                    f"The board left no {OUTPUTS_FILE}, so the accuracy cannot be checked. "
                    "Make it run the workload's samples, then run `dlasplit resume`."
                )
            return record
        expected = joined(self._expected)
        try:
            pairs = list(zip(read_batches(file), self._expected, strict=True))
            outputs = joined([{name: batch[name] for name in expected} for batch, _ in pairs])
            whole = drift(outputs, expected, self._sections)
        except (*_UNREADABLE, TypeError) as error:
            raise RunError(
                f"The board's {OUTPUTS_FILE} lacks some output of some batch, or holds one that is "
                f"no array of numbers ({error!r}). "
                "Fix the board, then run `dlasplit resume`."
            ) from error
        file.unlink()
        if not math.isfinite(whole):
            message = "The engine's outputs hold NaN or infinity, as after an overflow in FP16."
            return replace(record, outcome=Failure("not-finite", message))
        record = replace(record, drift=whole, first_batch_drift=drift(*pairs[0], self._sections))
        if not self._metric:
            return record
        scores = [self._score(arrays, expected) for arrays in (expected, outputs)]
        return replace(record, metric_drop=scores[0] - scores[1])

    def first_batch(self) -> tuple[Arrays, Arrays]:
        """Return the inputs of the first batch, and the model's outputs for them in FP32."""
        return self._read(SAMPLES_FILE)[0], self._expected[0]

    def _score(self, outputs: Arrays, expected: Arrays) -> float:
        """Return the user's metric, leaving out samples that only fill up the last batch."""
        assert self._metric
        names = list(dict.fromkeys(self._names))

        def trimmed(arrays: Arrays) -> Arrays:
            return {
                name: array[: len(names)] if len(array) == len(self._names) else array
                for name, array in arrays.items()
            }

        return score(self._metric, trimmed(outputs), trimmed(expected), names)

    @cached_property
    def _expected(self) -> list[Arrays]:
        return self._read(EXPECTED_FILE)

    def _read(self, name: str) -> list[Arrays]:
        try:
            return list(read_batches(self._folder / name))
        except (FileNotFoundError, *_UNREADABLE) as error:
            raise damaged(self._folder / name) from error
