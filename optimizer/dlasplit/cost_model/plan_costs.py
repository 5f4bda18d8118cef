"""The surrogate's times and drift for whole batches of one variant's plans."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dlasplit.cost_model.graph import ON_DLA, CostGraph, Floats, Indices
from dlasplit.cost_model.residual import N_BASIS
from dlasplit.cost_model.subgraphs import count_subgraphs
from dlasplit.cost_model.surrogate import Surrogate
from dlasplit.figures import OBJECTIVES, Objective

_MIN_FRACTION_OF_MEDIAN = 0.1  # keeps a sampled cost positive
_LOG_DEVIATION_RANGE = -0.4, 1.5
"""How far a sample may be from the median. Without the lower end, a slow plan would be built just
for being little known."""

_TINY = 1e-9


class FigureSamples(NamedTuple):
    """The figures of some plans, with a row for each plan and a column for each posterior sample.

    A figure that is certain has a single column.
    """

    ms: Mapping[Objective, Floats]
    dla_share: Floats
    subgraphs: Indices
    drift: Floats

    def map(self, function: Callable[[Any], Any]) -> "FigureSamples":
        """Return the result of applying a function to each figure's array."""
        ms = {time: function(array) for time, array in self.ms.items()}
        return FigureSamples(ms, *map(function, self[1:]))

    def row(self, plan: int) -> "FigureSamples":
        return self.map(lambda array: array[plan : plan + 1])

    def followed_by(self, other: "FigureSamples") -> "FigureSamples":
        ms = {time: np.vstack([array, other.ms[time]]) for time, array in self.ms.items()}
        others: Iterator[Any] = map(np.vstack, zip(self[1:], other[1:], strict=True))
        return FigureSamples(ms, *others)


class PlanCosts:
    """The cost terms and the residual of one variant, added up for each kind of time.

    Each table has a row for each cost term and then for each basis function of the stretches. Its
    first column is the median, and the others are the posterior samples' deviations from that.
    """

    def __init__(self, surrogate: Surrogate, cost_graph: CostGraph) -> None:
        self._cost_graph, self._residual = cost_graph, surrogate.residual
        self.counter = surrogate.subgraph_counters[cost_graph]
        shared = surrogate.index.terms[cost_graph]
        self._reference_ms = surrogate.residual.reference_ms[shared]
        engines = [
            surrogate.engines[trial.number]
            for trial in surrogate.trials
            if trial.measurement and surrogate.index.cost_graph_of(trial.plan) is cost_graph
        ]
        self._newest_split = next((engine for engine in engines[::-1] if engine.subgraphs), None)

        term_ms, parts = surrogate.term_ms[shared], self._residual.parts(surrogate.residual_ms)
        in_gpu_rows, no_time = parts.in_gpu_rows[shared], np.zeros_like(parts.gpu_stretches)
        masks = {time: mask[:, None].astype(np.float32) for time, mask in cost_graph.masks.items()}
        on_gpu = masks["gpu-time"] * term_ms + in_gpu_rows
        in_transfers = masks["transfer"] * term_ms
        in_rows = term_ms + in_gpu_rows + parts.in_dla_rows[shared]
        self._profiled = np.vstack(
            [in_rows, parts.gpu_stretches, parts.dla_stretches, *[no_time] * 2]
        )
        unprofiled = np.vstack([parts.unprofiled[shared], parts.unprofiled_stretches])
        self._tables: Mapping[Objective, Floats] = {
            "latency": self._profiled + unprofiled,
            "gpu-time": np.vstack([on_gpu, parts.gpu_stretches, *[no_time] * 3]),
            "transfer": np.vstack([in_transfers, *[no_time] * 4]),
        }
        self._least_ms = surrogate.least_share_of_sum * term_ms[:, 0]
        drift = surrogate.drift
        self._squared_drifts = drift.squared_drifts(cost_graph) if drift else None

    def figures(
        self,
        assignments: Indices,
        sampled: Collection[Objective] = OBJECTIVES,
        *,
        subgraphs: Indices | None = None,
        free_terms: Sequence[int] = (),
    ) -> FigureSamples:
        """Predict the figures of the assignments, which are the rows.

        The latency and the `sampled` times get all samples, and the others only their medians.
        `subgraphs` overrules the predicted numbers of those, and the `free_terms` take no time.
        """
        stretches = self.counter.stretches(assignments)
        subgraphs = count_subgraphs(stretches) if subgraphs is None else subgraphs
        terms, counts = self._counts(assignments, stretches, subgraphs)
        if free_terms:
            counts[:, np.isin(terms, free_terms)] = 0

        def total(table: Floats, *, is_sampled: bool) -> Floats:
            return _samples(counts @ table[terms] if is_sampled else counts @ table[terms, :1])

        ms: dict[Objective, Floats] = {
            time: total(table, is_sampled=time in sampled)
            for time, table in self._tables.items()
            if time != "latency"
        }
        latencies = counts @ self._tables["latency"][terms]
        n_paid = np.searchsorted(terms, self._cost_graph.n_terms)
        least_ms = counts[:, :n_paid] @ self._least_ms[terms[:n_paid]]
        latencies[:, 0] = np.maximum(latencies[:, 0], least_ms)
        ms["latency"] = _samples(latencies)
        # A part of the latency is measured as that part's share of the profile.
        if set(sampled) - {"latency"}:
            ratios = ms["latency"] / total(self._profiled, is_sampled=True)
        else:
            ratios = latencies[:, :1] / total(self._profiled, is_sampled=False)
        if self._squared_drifts is None:
            drift: Floats = np.zeros((len(assignments), 1), np.float32)
        else:
            layers = terms[terms < self._cost_graph.n_layer_terms]
            drift = np.sqrt(_samples(counts[:, : len(layers)] @ self._squared_drifts[layers]))
        return FigureSamples(
            ms={time: part if time == "latency" else part * ratios for time, part in ms.items()},
            dla_share=(np.take(ON_DLA, assignments) @ self._cost_graph.shares)[:, None],
            subgraphs=subgraphs[:, None],
            drift=drift,
        )

    def linear_costs(self, sample: int, exploration_scale: float) -> dict[Objective, Floats]:
        """Return a cost for each term toward each time, as the MILP needs them.

        They are the medians, moved toward one posterior sample by `exploration_scale`. Whatever is
        not linear in the terms is replaced by its tangent at the newest split engine.
        """
        costs = {
            time: self._without_stretches(_toward_sample(table, sample, exploration_scale))
            for time, table in self._tables.items()
        }
        if self._newest_split:
            paid = self._cost_graph.terms(
                self._newest_split.assignment, self._newest_split.subgraphs
            )
            latency, profiled = (
                self._without_stretches(table[:, 0].astype(float))
                for table in (self._tables["latency"], self._profiled)
            )
            latency_ms, profiled_ms = (max(ms[paid].sum(), _TINY) for ms in (latency, profiled))
            for time in costs.keys() - {"latency"}:
                of_ratio = costs[time][paid].sum() * (latency / latency_ms - profiled / profiled_ms)
                costs[time] = (costs[time] + of_ratio) * latency_ms / profiled_ms
        # The MILP would make needless copies and launches if they had a negative cost.
        for term_ms in costs.values():
            copies = term_ms[self._cost_graph.n_layer_terms :]
            np.maximum(copies, 0, out=copies)
        return costs

    def linear_squared_drifts(self, sample: int, exploration_scale: float) -> Floats | None:
        """Return what each layer term adds to the squared drift, as `linear_costs` does."""
        if (table := self._squared_drifts) is None:
            return None
        sampled = _toward_sample(table, sample, exploration_scale)
        return sampled.clip(min=_MIN_FRACTION_OF_MEDIAN * table[:, 0])

    def _counts(
        self, assignments: Indices, stretches: Indices, subgraphs: Indices
    ) -> tuple[Indices, Floats]:
        """Return the rows of the tables that any of the plans pays for, and how much each pays."""
        cost_graph, n_plans = self._cost_graph, len(assignments)
        plans, paid = cost_graph.paid_terms(assignments)
        is_paid = np.zeros(len(self._profiled), bool)
        is_paid[paid] = is_paid[cost_graph.launch_term :] = True
        columns = np.cumsum(is_paid) - 1
        counts = np.zeros((n_plans, columns[-1] + 1), np.float32)
        counts[plans, columns[paid]] = 1

        n_stretches = stretches.max() + 1
        layer_ms = self._reference_ms[paid[: assignments.size]]
        cells = (n_stretches * np.arange(n_plans)[:, None] + stretches).ravel()
        stretch_ms = np.bincount(cells, layer_ms, n_plans * n_stretches).astype(float)
        of_stretches = self._residual.stretch_features(stretch_ms.reshape(n_plans, -1))
        counts[:, columns[cost_graph.launch_term] :] = np.column_stack([subgraphs, of_stretches])
        return np.flatnonzero(is_paid), counts

    def _without_stretches(self, column: Floats) -> Floats:
        """Return the terms' costs in a table's column, with the stretches' tangent added in."""
        cost_graph, engine = self._cost_graph, self._newest_split
        term_ms, of_stretches, of_overlaps = np.split(column, [cost_graph.n_terms, -N_BASIS])
        gpu_ms = dla_ms = 0.0
        if engine:
            reference_ms = self._residual.reference_ms[engine.layer_terms]
            sums = np.bincount(engine.stretches, reference_ms).astype(float)
            gpu_ms, dla_ms = float(sums[2::2].sum()), float(sums[1::2].sum())
            overlaps = self._residual.stretch_features(sums)[-N_BASIS:]
            term_ms[cost_graph.launch_term] += of_overlaps @ overlaps / engine.subgraphs
        count = engine.subgraphs if engine else 1
        on_dla = np.tile(ON_DLA, cost_graph.n_groups)
        layer_ms = self._reference_ms[: cost_graph.n_layer_terms]
        points = (
            (gpu_ms / count, ~on_dla, 1),
            (dla_ms / count, on_dla, 1),
            (dla_ms, on_dla, 1 / count),
        )
        for weights, (ms, is_in, per_launch) in zip(np.split(of_stretches, 3), points, strict=True):
            intercepts, slopes = self._residual.tangent(ms)
            term_ms[: len(layer_ms)] += (weights @ slopes) * layer_ms * is_in
            term_ms[cost_graph.launch_term] += (weights @ intercepts) * per_launch
        return term_ms


def _samples(sums: Floats) -> Floats:
    """Turn each row's median and deviations into samples, to first order in the logarithm."""
    medians = np.maximum(sums[:, :1], _TINY)
    if sums.shape[1] == 1:
        return medians
    return medians * np.exp(np.clip(sums[:, 1:] / medians, *_LOG_DEVIATION_RANGE))


def _toward_sample(table: Floats, sample: int, scale: float) -> Floats:
    return (table[:, 0] + scale * table[:, 1 + sample]).astype(float)
