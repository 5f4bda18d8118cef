"""The solver for deployments at fixed frame rates, in which each model has one engine.

It is a branch and bound over the models, on whole arrays of partial deployments. Delays and loads
only grow as models are added, so one that is already too late, too full or too costly is dropped.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from dlasplit.cost_model.graph import Floats, Indices, Mask
from dlasplit.deployment.candidates import Candidates
from dlasplit.deployment.delays import DelayModel
from dlasplit.deployment.engines import Engine, Slot
from dlasplit.deployment.loadables import load_limits
from dlasplit.deployment.regression import posterior_mean, probability_below
from dlasplit.deployment.runs import Run
from dlasplit.study.scenario import Scenario

_MOST_PARTIAL = 6000
"""How many partial deployments are kept: half for their cost, and half for their chance."""

_LEAST_PROBABILITY = 0.02
_DELAY_SD, _LATENCY_SD, _UNBUILT_SD = 0.22, 0.012, 0.04  # all relative

# The priors of the watts when idle, and of those that a busy GPU and a busy core add.
_POWER_MEANS, _POWER_SDS = np.array([7.0, 15, 5]), np.array([10.0, 10, 4])
_POWER_NOISE = 0.005


class PacedSolver:
    """Finds the deployments that may keep the deadlines, under what the joint runs have shown."""

    def __init__(self, scenario: Scenario, runs: Sequence[Run]) -> None:
        self._scenario, self._delays = scenario, DelayModel(scenario, runs)
        self._limits = load_limits(scenario.probe, runs)
        self._cost_weights = _power_weights(runs) if scenario.objective == "energy" else (0, 1, 0)

    def solve(
        self,
        engines: Mapping[str, Sequence[Engine]],
        most_cost: float,
        rate_share: float = 1,
        delay_share: float = 1,
    ) -> Candidates:
        """Return deployments of these engines that cost less than `most_cost`.

        `rate_share` multiplies all rates, and so divides the deadlines that are one frame.
        `delay_share` multiplies the predicted delays, so that below 1 the solver is optimistic.
        """
        scenario = self._scenario.at_rates(rate_share)
        cores = range(scenario.probe.dla_cores)
        options = [
            Slot(engine, core)
            for model in scenario.models
            for engine in engines[model.name]
            for core in (cores if engine.subgraphs else [None])
        ]
        rates = {model.name: model.fps or 0 for model in scenario.models}
        table = _Table(scenario, options, rates, self._delays, delay_share)
        base, by_gpu, by_dla = self._cost_weights
        costs = by_gpu * table.loads[:, 0] + by_dla * table.loads[:, 1:].sum(axis=1)
        of_models = [
            np.flatnonzero([slot.engine.model == model.name for slot in options])
            for model in scenario.models
        ]
        least_costs = [costs[own].min(initial=np.inf) for own in of_models]

        choices: Indices = np.zeros((1, 0), np.intp)
        probabilities: Floats = np.ones(1)
        for number, own in enumerate(of_models):
            choices = np.column_stack([choices.repeat(len(own), 0), np.tile(own, len(choices))])
            least = base + costs[choices].sum(axis=1) + sum(least_costs[number + 1 :])
            choices = choices[(least < most_cost) & self._fits(table, choices)]
            probabilities = table.probabilities(choices)
            kept = np.flatnonzero(probabilities >= _LEAST_PROBABILITY)
            if len(kept) > _MOST_PARTIAL:
                orders = costs[choices[kept]].sum(axis=1), -probabilities[kept]
                kept = kept[np.unique([np.argsort(by)[: _MOST_PARTIAL // 2] for by in orders])]
            choices, probabilities = choices[kept], probabilities[kept]
        # Which core an engine has does not change the cost, so the most even loads come first.
        order = np.argsort((table.loads[choices].sum(axis=1)[:, 1:] ** 2).sum(axis=1))
        choices, probabilities = choices[order], probabilities[order]
        return Candidates(options, choices, base + costs[choices].sum(axis=1), probabilities)

    def _fits(self, table: "_Table", choices: Indices) -> Mask:
        """Tell which deployments overload no device, can be loaded, and use the cores in order."""
        loadables = table.loadables[choices].sum(axis=1)
        cores = table.cores[choices]
        in_use = np.maximum.accumulate(cores, axis=1)
        return np.asarray(
            (table.loads[choices].sum(axis=1) < 1).all(axis=1)
            & (loadables <= self._limits.per_core).all(axis=1)
            & (loadables.sum(axis=1) <= self._limits.loadables)
            & (np.diff(in_use, prepend=-1) <= 1).all(axis=1)  # the cores are alike
        )


class _Table:
    """The figures of all options, with a row for each."""

    def __init__(
        self,
        scenario: Scenario,
        options: Sequence[Slot],
        rates: Mapping[str, float],
        delays: DelayModel,
        delay_share: float,
    ) -> None:
        engines = [slot.engine for slot in options]
        self.cores = np.array([-1 if slot.dla_core is None else slot.dla_core for slot in options])
        on_core = self.cores[:, None] == np.arange(scenario.probe.dla_cores)
        self._periods_ms = np.array([1000 / rates[engine.model] for engine in engines])
        busy_ms = np.array([(engine.gpu_ms, engine.dla_ms) for engine in engines]).reshape(-1, 2)
        self.loads = (
            np.hstack([busy_ms[:, :1], on_core * busy_ms[:, 1:]]) / self._periods_ms[:, None]
        )
        """The share of the time that it takes of the GPU, and then of each core."""

        self.loadables = on_core * np.array([engine.subgraphs for engine in engines])[:, None]
        models = [scenario.model(engine.model) for engine in engines]
        self._deadlines_ms = np.array([scenario.deadline_ms(model) for model in models], float)
        self._alone_ms = delays.alone_ms(options)
        self._delays_ms = delay_share * delays.delays_ms(options, rates)
        sds = [_UNBUILT_SD if engine.trial is None else _LATENCY_SD for engine in engines]
        self._alone_sds_ms = self._alone_ms * sds

    def probabilities(self, choices: Indices) -> Floats:
        """Return each deployment's probability of keeping every deadline and every rate."""
        delays_ms = self._delays_ms[choices[:, :, None], choices[:, None, :]].sum(axis=2)
        alone_ms = self._alone_ms[choices]
        sds_ms = np.hypot(self._alone_sds_ms[choices], _DELAY_SD * delays_ms)
        in_time = probability_below(self._deadlines_ms[choices], alone_ms + delays_ms, sds_ms)
        # Under a deadline of several frames, the usual latency must still fit in one.
        keeps_up = probability_below(self._periods_ms[choices], alone_ms + delays_ms / 2, sds_ms)
        return np.asarray(np.minimum(in_time, keeps_up).prod(axis=1))


def _power_weights(runs: Sequence[Run]) -> Floats:
    """Return the watts when idle, and those that a fully busy GPU and a fully busy core add."""
    rows, watts = [], []
    for run in runs:
        if run.figures and run.figures.watts:
            busy_ms = [
                (one.fps * s.engine.gpu_ms, one.fps * s.engine.dla_ms) for s, one in run.engines()
            ]
            rows.append([1, *np.sum(busy_ms, axis=0) / 1000])
            watts.append(run.figures.watts)
            if run.figures.idle_watts:
                rows.append([1, 0, 0])
                watts.append(run.figures.idle_watts)
    values = np.array(watts)
    weights = posterior_mean(
        np.array(rows), values, _POWER_NOISE * values, _POWER_MEANS, _POWER_SDS
    )
    return np.maximum(weights, 0)
