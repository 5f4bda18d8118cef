"""Judging the outputs that an engine gave for the study's samples."""

import math
import zipfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from dlasplit.disk import flush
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
    """Store the samples, and what the model makes of them in FP32."""
    from dlasplit_spaces.accuracy.host import run_on_host

    write_batches(folder / SAMPLES_FILE, samples.batches())
    write_batches(folder / EXPECTED_FILE, run_on_host(model, read_batches(folder / SAMPLES_FILE)))
    flush(folder / SAMPLES_FILE, folder / EXPECTED_FILE)


def check_stripped(folder: Path, source: Path) -> None:
    """Without its Q/DQ nodes a model must compute what it did, or the exam's answers are wrong."""
    from dlasplit_spaces.accuracy.host import run_on_host

    original = joined(list(run_on_host(source, read_batches(folder / SAMPLES_FILE))))
    stripped = joined(list(read_batches(folder / EXPECTED_FILE)))
    found, wanted = ({name: a[name].ravel() for name in stripped} for a in (stripped, original))
    apart = drift(found, wanted)
    if apart > _MORE_THAN_ROUNDING:
        raise InputError(
            f"Without its Q/DQ nodes, {source} computes something else: the error is {apart:.0%}. "
            "Their ranges stand in for activations that its quantizer dropped. Quantize it with "
            "those kept, or search the model as it was before."
        )


class AccuracyChecker:
    def __init__(self, folder: Path, settings: Settings, graph: Graph) -> None:
        self._sections, self._insists = sections(graph), settings.insists_on_accuracy
        self._folder, self._names, self._metric = folder, settings.samples, settings.goal.metric

    def check(self) -> None:
        """Find out before a build whatever would keep its outputs from being judged."""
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
        """The record with its accuracy, if the board left outputs. Those are then deleted."""
        file = job_folder / OUTPUTS_FILE
        if not self._names or not isinstance(record.outcome, Measurement):
            return record
        if not file.exists():
            if self._insists:
                raise RunError(
                    f"The board left no {OUTPUTS_FILE}, so the accuracy cannot be checked. "
                    "Make it run the workload's samples, then resume."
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
                "Mend the board, then resume."
            ) from error
        file.unlink()
        if not math.isfinite(whole):
            message = "The engine's outputs hold NaN or infinity, as after an overflow in FP16."
            return replace(record, outcome=Failure("not-finite", message))
        record = replace(record, drift=whole, first_batch_drift=drift(*pairs[0], self._sections))
        if not self._metric:
            return record
        scores = [self._score(one, expected) for one in (expected, outputs)]
        return replace(record, metric_drop=scores[0] - scores[1])

    def first_batch(self) -> tuple[Arrays, Arrays]:
        """Its inputs, and FP32's outputs."""
        return self._read(SAMPLES_FILE)[0], self._expected[0]

    def _score(self, outputs: Arrays, expected: Arrays) -> float:
        """Without the samples that were only repeated to fill the last batch."""
        assert self._metric
        names = list(dict.fromkeys(self._names))
        trimmed = (
            {n: a[: len(names)] if len(a) == len(self._names) else a for n, a in arrays.items()}
            for arrays in (outputs, expected)
        )
        return score(self._metric, next(trimmed), next(trimmed), names)

    @cached_property
    def _expected(self) -> list[Arrays]:
        return self._read(EXPECTED_FILE)

    def _read(self, name: str) -> list[Arrays]:
        try:
            return list(read_batches(self._folder / name))
        except (FileNotFoundError, *_UNREADABLE) as error:
            raise InputError(
                f"{self._folder / name} is missing or damaged. "
                "Restore it from a copy, or start a new study."
            ) from error
