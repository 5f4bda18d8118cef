"""The model of contention when every engine runs flat out: the rate that each one reaches.

Each copy is a customer of a closed queueing network whose stations are the GPU and the DLA's cores.
Approximate mean value analysis gives a first estimate of the rates. A Gaussian process learns from
the joint runs how far off that is, and how an engine's p99 relates to its mean latency.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.graph import Floats, Indices
from dlasplit.deployment.engines import Slot
from dlasplit.deployment.runs import Run
from dlasplit.study.scenario import Scenario

_STEPS = 16
_WAIT_FOR_SLICE_MS = 0.5
_MEMORY_SLOWDOWN = 0.1
_STREAM_GAIN = 0.1

_LOG_SDS = np.array([0.13, 0.2])  # the priors of the errors in the rate and in the p99
_LOG_NOISE = 0.12  # relative to those
_USUAL_P99_RATIO = 1.1
_LENGTH_SCALES = np.array([0.5, 1.5, 0.6, 1.5, 0.6, 2.0, 1.0])  # of the columns of the features


class Rates(NamedTuple):
    """Predictions with a row for each deployment and a column for each of its engines."""

    fps: Floats
    p99_ms: Floats

    uncertainty: Floats
    """The standard deviation of both logarithms, as a share of that before any run."""

    @property
    def log_sds(self) -> tuple[Floats, Floats]:
        return self.uncertainty * _LOG_SDS[0], self.uncertainty * _LOG_SDS[1]


class RateModel:
    """That model, fitted to the joint runs so far."""

    def __init__(self, scenario: Scenario, runs: Sequence[Run]) -> None:
        self._n_cores = max(scenario.probe.dla_cores, 1)
        self._has_processes = scenario.arrangement == "processes"
        features, errors = [np.zeros((0, len(_LENGTH_SCALES)))], [np.zeros((0, 2))]
        for run in runs:
            if run.figures:
                (fps,), (own,) = self._analyze(run.slots, np.arange(len(run.slots))[None])
                copies = np.array([slot.copies for slot in run.slots])
                measured, p99_ms = np.transpose(
                    [(one.fps, one.latency_p99_ms) for _, one in run.engines()]
                )
                p99_ratios = p99_ms * measured / (1000 * copies * _USUAL_P99_RATIO)
                features.append(own)
                errors.append(np.log([measured / fps, p99_ratios]).T)
        self._seen = np.vstack(features)
        covariance = self._kernel(self._seen) + _LOG_NOISE**2 * np.eye(len(self._seen))
        self._precision = np.linalg.inv(covariance)
        self._dual = self._precision @ np.vstack(errors)

    def predict(self, options: Sequence[Slot], choices: Indices) -> Rates:
        """Predict the deployments in the rows of `choices`, in which -1 stands for no engine."""
        fps, features = self._analyze(options, choices)
        is_used = choices >= 0
        kernel = self._kernel(features[is_used])
        factors, uncertainty = np.ones((*fps.shape, 2)), np.zeros(fps.shape)
        factors[is_used] = np.exp(kernel @ self._dual)
        explained = (kernel @ self._precision * kernel).sum(axis=1)
        uncertainty[is_used] = np.sqrt(np.maximum(1 - explained, 0) + _LOG_NOISE**2)
        fps, copies = fps * factors[..., 0], np.array([slot.copies for slot in options])[choices]
        mean_ms = np.divide(1000 * copies, fps, out=np.zeros(fps.shape), where=is_used)
        return Rates(fps, mean_ms * _USUAL_P99_RATIO * factors[..., 1], uncertainty)

    def _kernel(self, features: Floats) -> Floats:
        new, seen = features / _LENGTH_SCALES, self._seen / _LENGTH_SCALES
        squares = (new**2).sum(axis=1)[:, None] + (seen**2).sum(axis=1) - 2 * new @ seen.T
        return np.asarray(np.exp(-squares / 2))

    def _analyze(self, options: Sequence[Slot], choices: Indices) -> tuple[Floats, Floats]:
        """Return each engine's rate by mean value analysis, and the features of its situation."""
        table = np.array(
            [
                (one.gpu_ms, one.dla_ms, one.subgraphs, core or 0, copies)
                for one, core, copies in options
            ]
        )
        gpu_ms, dla_ms, subgraphs, core, copies = np.moveaxis(table[choices], 2, 0)
        copies = copies * (choices >= 0)
        on_core = (core[..., None] == np.arange(self._n_cores)) * (subgraphs > 0)[..., None]
        subgraph_ms, own_share = dla_ms / np.maximum(subgraphs, 1), 1 / np.maximum(copies, 1)

        def of_others(values: Floats) -> Floats:
            return np.asarray(values.sum(axis=1, keepdims=True) - values)

        def of_own_core(values: Floats) -> Floats:
            totals = (values[..., None] * on_core).sum(axis=1, keepdims=True)
            return np.asarray((totals * on_core).sum(axis=2))

        at_gpu_ms, at_core_ms = gpu_ms, dla_ms
        rates = copies / (gpu_ms + dla_ms)  # frames in a millisecond
        for _ in range(_STEPS):
            queued, dla_load = rates * at_gpu_ms, rates * dla_ms
            others, busy_cores = of_others(queued), dla_load.sum(axis=1, keepdims=True)
            slower_gpu_ms = gpu_ms * (1 + _MEMORY_SLOWDOWN * np.minimum(busy_cores, self._n_cores))
            if self._has_processes:  # a process gets one turn, however many streams it has
                turns = of_others(np.minimum(queued, 1))
                slices_ms = np.minimum(subgraphs, 1) * (subgraphs + 1) * _WAIT_FOR_SLICE_MS * turns
                sharing = (1 + turns) * (1 + queued * (1 - own_share) * (1 - 2 * _STREAM_GAIN))
            else:
                slices_ms = 0 * gpu_ms
                sharing = 1 + (others + queued * (1 - own_share)) * (1 - 2 * _STREAM_GAIN)
            at_gpu_ms = (at_gpu_ms + slower_gpu_ms * sharing + slices_ms) / 2

            slowdown = 1 + _MEMORY_SLOWDOWN * np.minimum(queued.sum(axis=1, keepdims=True), 1)
            ahead_ms = (rates * at_core_ms - dla_load / 2) * subgraph_ms
            waits_ms = subgraphs * np.maximum(of_own_core(ahead_ms) - ahead_ms * own_share, 0)
            overload = np.maximum(of_own_core(dla_load) * slowdown, 1)
            wanted_ms = np.maximum(
                dla_ms * slowdown + waits_ms, at_core_ms * overload * (overload > 1)
            )
            at_core_ms = (at_core_ms + wanted_ms) / 2
            rates = copies / (at_gpu_ms + at_core_ms)

        features = (
            subgraphs > 0,
            copies,
            at_gpu_ms / (at_gpu_ms + at_core_ms),
            np.log1p(subgraphs),
            of_others(rates * gpu_ms),
            of_others(np.minimum(copies, 1)),
            of_own_core(rates * dla_ms) - rates * dla_ms,
        )
        return 1000 * rates, np.stack(features, axis=2)
