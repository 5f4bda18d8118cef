"""Comparing an engine's outputs on the study's samples with those of the model in FP32."""

import math
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from dlasplit.disk import flush
from dlasplit.study.ends import StoredEnds
from dlasplit.study.serialization import damaged
from dlasplit.study.settings import Settings
from dlasplit.study.trials import BuildRecord
from dlasplit_spaces.accuracy.batches import joined, read_batches, write_batches
from dlasplit_spaces.accuracy.drift import drift, unordered_drift, worst_part
from dlasplit_spaces.accuracy.sections import sections
from dlasplit_spaces.errors import InputError, RunError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.samples.records import Arrays, Samples
from dlasplit_workers.board import OUTPUTS_FILE, Failure, Measurement

SAMPLES_FILE = "samples.npz"
EXPECTED_FILE = "expected.npz"

MOST_BUNDLE_DRIFT = 0.5
"""The loosest bound that a bundle's check may have. An engine that gives zeros has a drift of 1."""

_MORE_THAN_ROUNDING = 0.25
UNREADABLE = (ValueError, LookupError, EOFError, zipfile.BadZipFile)


def run_in_fp32(model: Path, graph: Graph, batches: Iterable[Arrays]) -> Iterator[Arrays]:
    """Yield the outputs of the model's body for each batch, and its own if the host can run it."""
    # ONNX and its runtime are slow to import.
    from dlasplit_spaces.accuracy.host import load_wide, run_on_host
    from dlasplit_spaces.accuracy.tail import runnable

    return run_on_host(runnable(load_wide(model), graph).SerializeToString(), batches)


def write_reference_outputs(folder: Path, model: Path, graph: Graph, samples: Samples) -> None:
    """Store the samples, and the model's outputs for them in FP32."""
    write_batches(folder / SAMPLES_FILE, samples.batches())
    outputs = run_in_fp32(model, graph, read_batches(folder / SAMPLES_FILE))
    write_batches(folder / EXPECTED_FILE, outputs)
    flush(folder / SAMPLES_FILE, folder / EXPECTED_FILE)


def check_stripped(folder: Path, source: Path, graph: Graph) -> None:
    """Refuse a model that computes something else without its Q/DQ nodes.

    The reference outputs come from the model without them, and would be wrong.
    """
    from dlasplit_spaces.accuracy.host import load_wide, run_on_host
    from dlasplit_spaces.accuracy.tail import body_of, ending_in

    body = ending_in(load_wide(source), body_of(graph).outputs).SerializeToString()
    original = joined(list(run_on_host(body, read_batches(folder / SAMPLES_FILE))))
    stripped = joined(list(read_batches(folder / EXPECTED_FILE)))
    found = {name: stripped[name].ravel() for name in original}
    apart = drift(found, {name: original[name].ravel() for name in original})
    if apart > _MORE_THAN_ROUNDING:
        raise InputError(
            f"Without its Q/DQ nodes, {source} computes something else: the error is {apart:.0%}. "
            "Their ranges stand in for activations that its quantizer dropped. Quantize it with "
            "those kept, or search the model as it was before."
        )


class AccuracyChecker:
    """Works out the drift and the metric from the outputs that a board returns for the samples."""

    def __init__(self, folder: Path, settings: Settings, graph: Graph) -> None:
        self._folder, self._names, self._graph = folder, settings.samples, graph
        self._needs_outputs = settings.has_explicit_accuracy_limit
        self._metric = None if settings.validation else settings.goal.metric
        self._compared = settings.body_outputs or graph.outputs
        self.has_tail = bool(settings.body_outputs)
        self.sections = sections(replace(graph, outputs=(*self._compared, *graph.outputs)))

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
        if self._metric and not self._knows_outputs:
            raise InputError(
                "The host cannot run this model's plugins, so it cannot measure the metric in "
                "FP32 on the samples. Give --validate, which does that on the board."
            )
        if self._metric:
            self._metric_drop(self._expected)

    def with_accuracy(
        self, record: BuildRecord, job_folder: Path, engine: Graph, ends: StoredEnds | None
    ) -> BuildRecord:
        """Return the record with its accuracy, if the board left outputs, and delete those.

        Any `ends` of the engine's graph are run, so that the whole model's outputs are compared.
        """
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
        try:
            batches = list(read_batches(file))
            if ends:
                running = ends.opened(self._folder, engine, (*self._compared, *self._graph.outputs))
                batches = list(map(running.outputs, self._read(SAMPLES_FILE), batches))
            whole, part = self._drift(batches)
            number = self._bundle_batch
            in_bundle = None if number is None else self._bundle_drift(batches[number], number)
        except (*UNREADABLE, TypeError) as error:
            raise RunError(
                f"The board's {OUTPUTS_FILE} lacks some output of some batch, or holds one that is "
                f"no array of numbers ({error!r}). "
                "Fix the board, then run `dlasplit resume`."
            ) from error
        file.unlink()
        if not math.isfinite(whole):
            message = f"The engine's {part} holds NaN or infinity, as after an overflow in FP16."
            return replace(record, outcome=Failure("not-finite", message))
        return replace(
            record,
            drift=whole,
            drift_part=part,
            first_batch_drift=in_bundle,
            metric_drop=self._metric_drop(batches) if self._metric else None,
        )

    def bundle_sample(self) -> tuple[Arrays, Arrays] | None:
        """Return the inputs of a batch that would show a dead engine, and FP32's outputs."""
        if (number := self._bundle_batch) is None:
            return None
        return self._read(SAMPLES_FILE)[number], self._own(self._expected[number])

    def _drift(self, batches: Sequence[Arrays]) -> tuple[float, str]:
        """Return the drift over all samples, and the part of the outputs that has it."""
        if len(batches) != len(self._expected):
            raise ValueError(f"{len(batches)} batches, not {len(self._expected)}")
        # A board that was written before there were exposed tensors gives only the outputs.
        is_exposed = batches[0].keys() >= set(self._compared) or not self._knows_outputs
        names = self._compared if is_exposed else self._graph.outputs
        found, expected = (
            joined([{name: batch[name] for name in names} for batch in each])
            for each in (batches, self._expected)
        )
        return worst_part(found, expected, self.sections)

    def _bundle_drift(self, outputs: Arrays, number: int) -> float:
        """Return the drift on one batch, as a bundle's `load_engine.py` measures it."""
        expected = self._own(self._expected[number])
        if self.has_tail:
            return unordered_drift(outputs, expected)
        return drift(outputs, expected, self.sections)

    @cached_property
    def _bundle_batch(self) -> int | None:
        """The number of a batch on which outputs of zeros would be far off, if there is one."""
        if not self._knows_outputs:
            return None
        results = {}
        for number, batch in enumerate(map(self._own, self._expected)):
            zeros = {name: np.zeros_like(array) for name, array in batch.items()}
            if self._bundle_drift(zeros, number) > MOST_BUNDLE_DRIFT:
                if not self.has_tail:
                    return number
                results[number] = sum(map(np.count_nonzero, batch.values()))
        # The longer a list of results is, the less it matters that rounding may change it by one.
        return max(results, key=results.__getitem__, default=None)

    def _metric_drop(self, batches: Sequence[Arrays]) -> float:
        from dlasplit.metrics.evaluation import metric_drop

        assert self._metric
        pairs = list(zip(map(self._own, batches), map(self._own, self._expected), strict=True))
        return metric_drop(self._metric, self._graph, pairs, self._names)

    def _own(self, batch: Arrays) -> Arrays:
        """Return the model's own outputs, without those of its body."""
        return {name: batch[name] for name in self._graph.outputs}

    @property
    def _knows_outputs(self) -> bool:
        """Whether the host could compute the model's own outputs, and not only the body's."""
        return self._expected[0].keys() >= set(self._graph.outputs)

    @cached_property
    def _expected(self) -> list[Arrays]:
        return self._read(EXPECTED_FILE)

    def _read(self, name: str) -> list[Arrays]:
        try:
            return list(read_batches(self._folder / name))
        except (FileNotFoundError, *UNREADABLE) as error:
            raise damaged(self._folder / name) from error
