"""The model of contention at fixed frame rates: how much one engine delays another.

An engine's p99 latency is its latency alone, plus a little of its own, plus a delay for each other
engine. That delay is a weighted sum of three times, each about the most that it could be: the wait
for the GPU, the wait for a DLA core that both use, and the time for which both use the memory. The
weights are learned from joint runs. Each ordered pair of models has weights of its own around the
common ones, since what really overlaps depends on the order of their stretches.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from dlasplit.cost_model.graph import Floats
from dlasplit.deployment.engines import Slot
from dlasplit.deployment.regression import posterior_mean
from dlasplit.deployment.runs import Run
from dlasplit.study.scenario import Scenario

_TIME_SLICE_MS, _SWITCH_MS = 1.0, 0.15  # guesses at how the GPU passes between processes

# The priors of the weights: of a fixed time and of the latency alone, and of the three waits.
_OWN_MEANS, _OWN_SDS = (0.05, 0.02), (0.2, 0.03)
_WAIT_MEANS, _WAIT_SDS = (0.7, 0.6, 0.1), (0.25, 0.2, 0.08)
_PAIR_SDS = (0.3, 0.45, 0.05)
_NOISE = 0.02
_MODEL_ERROR = 0.15  # of a delay, since the three waits do not tell all about an overlap
_WORST_LATENESS = 1.5  # at which the p99 of an engine whose frames pile up is cut off


class DelayModel:
    """The posterior mean of that model, given the joint runs so far."""

    def __init__(self, scenario: Scenario, runs: Sequence[Run]) -> None:
        self._numbers = {model.name: number for number, model in enumerate(scenario.models)}
        self._has_processes = scenario.arrangement == "processes"
        rates = {model.name: model.fps or 0 for model in scenario.models}
        n_pairs = len(self._numbers) ** 2
        means = np.array([*_OWN_MEANS, *_WAIT_MEANS, *[0] * 3 * n_pairs])
        rows, delays_ms, noises_ms = [], [], []
        for run in runs:
            waits = self._waits(run.slots, rates)
            models = [self._numbers[slot.engine.model] for slot in run.slots]
            for index, ((engine, _, _), figures) in enumerate(run.engines()):
                model = scenario.model(engine.model)
                longest_ms = _WORST_LATENESS * max(1000 / rates[model.name], model.deadline_ms or 0)
                is_cut_off = figures.latency_p99_ms > longest_ms
                if is_cut_off and engine.latency_ms * rates[model.name] > 1000:
                    continue  # it is too slow by itself
                of_pairs = np.zeros((len(models), len(models), 3))
                of_pairs[models[index], models] = waits[index]
                row = [1, engine.latency_ms, *waits[index].sum(axis=0), *of_pairs.ravel()]
                p99_ms = min(figures.latency_p99_ms, longest_ms)
                if is_cut_off and engine.latency_ms + means @ row > p99_ms:
                    continue  # a lower bound says nothing where the prior expects more
                rows.append(row)
                delays_ms.append(p99_ms - engine.latency_ms)
                error_ms = math.hypot(_NOISE * p99_ms, _MODEL_ERROR * (p99_ms - engine.latency_ms))
                noises_ms.append(error_ms * (10 if is_cut_off else 1))
        weights = posterior_mean(
            np.array(rows),
            np.array(delays_ms),
            np.array(noises_ms),
            means,
            np.array([*_OWN_SDS, *_WAIT_SDS, *_PAIR_SDS * n_pairs]),
        )
        self._own = np.maximum(weights[:2], 0)
        by_pair = weights[2:5] + weights[5:].reshape(len(self._numbers), -1, 3)
        self._by_pair = np.maximum(by_pair, 0)

    def alone_ms(self, slots: Sequence[Slot]) -> Floats:
        """Return each engine's p99 with no other engine beside it."""
        fixed_ms, share = self._own
        return np.array([slot.engine.latency_ms * (1 + share) + fixed_ms for slot in slots])

    def delays_ms(self, slots: Sequence[Slot], rates: Mapping[str, float]) -> Floats:
        """Return the delay of the engine in each row by the engine in each column."""
        models = [self._numbers[slot.engine.model] for slot in slots]
        weights = self._by_pair[np.ix_(models, models)]
        return np.asarray((weights * self._waits(slots, rates)).sum(axis=2))

    def _waits(self, slots: Sequence[Slot], rates: Mapping[str, float]) -> Floats:
        """Return the three waits, along the last axis, of each engine for each other one."""
        engines = [slot.engine for slot in slots]
        latency, gpu, dla, subgraphs = (
            np.array([getattr(engine, name) for engine in engines], float)
            for name in ("latency_ms", "gpu_ms", "dla_ms", "subgraphs")
        )
        cores = np.array([-1 if slot.dla_core is None else slot.dla_core for slot in slots])
        models = np.array([self._numbers[engine.model] for engine in engines])
        frames = np.ceil(latency[:, None] * [rates[engine.model] / 1000 for engine in engines])
        # The GPU takes turns, so another engine gets no more of it than this one, and a slice
        # before each stretch. A core finishes one subgraph of the other before each of this one's.
        turns = (subgraphs + 1) * self._has_processes
        held_ms = frames * (gpu + turns * _SWITCH_MS)
        for_gpu = np.minimum(held_ms, (gpu + turns * _TIME_SLICE_MS)[:, None])
        for_core = np.minimum(frames * dla, np.outer(subgraphs, dla / np.maximum(subgraphs, 1)))
        is_one_core = cores[:, None] == cores
        for_memory = np.minimum(latency[:, None], frames * latency) * ~is_one_core
        waits = np.stack([for_gpu, for_core * is_one_core, for_memory], axis=2)
        return np.asarray(waits * (models[:, None] != models)[..., None])
