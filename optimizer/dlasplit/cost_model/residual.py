"""The prior over the residual: the time that a plain sum of the cost terms does not account for.

Boards have many such effects, and none is modelled by name. The residual is a linear function of
general features of a plan, with Gaussian weights that may have either sign. It has three parts:

- The layers on both sides of a transfer may take another time than they do elsewhere.
- A stretch, which is a DLA subgraph or the GPU's layers before, between or after subgraphs, may
  take another time than its layers do in sum. That is a smooth function of the stretch's length.
- The latency differs from the total of the profile. The profiler slows each row down, and some time
  appears in no row at all. This is the unprofiled part.

A plan pays for residual terms as it does for cost terms. Each cost term has three of them: one in
the GPU's rows, one in the DLA's rows, and one in no row. The stretches' basis functions come last.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.graph import ON_DLA, CostGraph, Floats, Indices
from dlasplit.cost_model.measured_engine import MeasuredEngine
from dlasplit.cost_model.observations import SumObservation
from dlasplit.cost_model.residual_blocks import Factors, Independent, ResidualBlock
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.figures import PROFILER_SLOWDOWN
from dlasplit_spaces.plan import CHOICES

# Each basis function rises with a stretch's time at a slope of 1, and levels off at its scale.
_STRETCH_SCALES = np.array([1 / 128, 1 / 32, 1 / 8, 1 / 2, 2])  # of the lowest latency
_STRETCH_SDS = np.array([0.7, 0.5, 0.3, 0.12, 0.05])
N_BASIS = len(_STRETCH_SCALES)

# An overlap is the lesser of a subgraph's time and one of these multiples of the next stretch's.
_OVERLAP_RATIOS = np.geomspace(1 / 8, 2, N_BASIS)
_OVERLAP_SD = 0.7

_BORDER_LAYER_SD = 0.3  # of the time of the layers beside a transfer
_OWN_BORDER_SD = 0.1  # the same, for what no other transfer shares
_UNPROFILED_SD = 0.01  # of the latency of a plan that shares no term with a measured one
_UNATTRIBUTED_SD = 0.4  # on a stretch, for each millisecond in no row to one in the rows


class ResidualParts(NamedTuple):
    """An array with a row for each residual term, divided by where their time appears."""

    in_gpu_rows: Floats
    in_dla_rows: Floats
    unprofiled: Floats
    gpu_stretches: Floats
    dla_stretches: Floats

    unprofiled_stretches: Floats
    """For the time in no row: the four sets of `ResidualPrior.stretch_features`."""


class ResidualPrior:
    """The prior over all residual terms, with cost terms numbered as in the shared index.

    Its features are in proportion to `reference_ms`, which is a first estimate of the cost terms.
    """

    def __init__(
        self, index: SharedIndex, reference_ms: Floats, engines: Sequence[MeasuredEngine]
    ) -> None:
        self.reference_ms = reference_ms
        self._n_terms = len(reference_ms)
        self.size = 3 * self._n_terms + 6 * N_BASIS

        own = index.cost_graphs[0]
        on_gpu = own.layer_terms((CHOICES.index(("gpu", "fp16")),) * own.n_groups)
        layer_ms = reference_ms[index.terms[own][on_gpu]]
        layer_ms = layer_ms[layer_ms > 0] if layer_ms.any() else np.ones(1)
        self._row_ms = float(np.median(layer_ms))
        """The time of a typical GPU layer, which is the unit of all fixed times."""

        self._latency_ms = min((engine.timings_ms[0] for engine in engines), default=layer_ms.sum())
        self._scales_ms = _STRETCH_SCALES * self._latency_ms

        profiler, *unprofiled = self._unprofiled_blocks(index)
        self.blocks = [
            profiler,
            self._unattributed_block(engines),
            *self._context_blocks(index, on_dla=False),
            *self._context_blocks(index, on_dla=True),
            *unprofiled,
        ]
        """The independent parts of the prior, of which the first two have sizes of their own."""

    def parts(self, values: Floats) -> ResidualParts:
        """Return views of an array that has a row for each residual term."""
        ends = np.cumsum([self._n_terms] * 3 + [N_BASIS] * 2)
        return ResidualParts(*np.split(values, ends))

    def stretch_features(self, whole_ms: Floats, shares: Floats | None = None) -> Floats:
        """Return the basis functions in four sets, along the last axis.

        They are summed over the GPU's stretches, summed over the DLA's, and taken of all the DLA's
        as one. The fourth set is the overlaps of each subgraph with the GPU's stretch after it.

        The last axis of `whole_ms` has each stretch's reference time, in the order of their
        numbers, and `shares` is how much of each counts. The GPU's first stretch follows no
        subgraph, and is left out.
        """
        basis = self._basis(whole_ms) * (1 if shares is None else shares[..., None])
        on_gpu, on_dla = basis[..., 2::2, :].sum(axis=-2), basis[..., 1::2, :].sum(axis=-2)
        as_one = self._basis(whole_ms[..., 1::2].sum(-1))
        after_ms = whole_ms[..., 2::2, None] * _OVERLAP_RATIOS
        overlaps = np.minimum(whole_ms[..., 1:-1:2, None], after_ms).sum(axis=-2)
        return np.concatenate([on_gpu, on_dla, as_one, overlaps], axis=-1)

    def tangent(self, stretch_ms: float) -> tuple[Floats, Floats]:
        """Return the intercept and the slope of each basis function at one stretch's time."""
        slopes = np.exp(-stretch_ms / self._scales_ms)
        return self._basis(np.array(stretch_ms)) - slopes * stretch_ms, slopes

    def terms_of(self, observed: SumObservation) -> tuple[Indices, Floats]:
        """Return the residual terms that a row or a latency holds, and the weight of each."""
        engine, groups = observed.engine, observed.groups
        assert engine
        layer_ms = self.reference_ms[engine.layer_terms]
        whole_ms = np.bincount(engine.stretches, layer_ms).astype(float)
        held_ms = np.bincount(engine.stretches[groups], layer_ms[groups], len(whole_ms))
        of_stretches = self.stretch_features(whole_ms, held_ms / np.maximum(whole_ms, 1e-12))
        of_borders = [
            self._n_terms * ON_DLA[engine.assignment[group]] + transfer
            for group in groups
            for transfer in engine.borders.get(group, ())
        ]
        terms: list[Indices] = [
            np.array(of_borders, np.intp),
            3 * self._n_terms + np.arange(2 * N_BASIS),
        ]
        weights = [np.ones(len(of_borders)), of_stretches[: 2 * N_BASIS]]
        if observed.is_latency:
            terms += [2 * self._n_terms + observed.terms, np.arange(self.size)[-4 * N_BASIS :]]
            weights += [np.ones(len(observed.terms)), of_stretches]
        return np.concatenate(terms), np.concatenate(weights)

    def _basis(self, stretch_ms: Floats) -> Floats:
        return np.asarray(-self._scales_ms * np.expm1(-stretch_ms[..., None] / self._scales_ms))

    def _no_loadings(self, n_factors: int) -> Floats:
        return np.zeros((self.size, n_factors), np.float32, order="F")

    def _context_blocks(self, index: SharedIndex, on_dla: bool) -> list[ResidualBlock]:
        """Return what one device's borders and stretches share, and what each border has alone."""
        loadings, own_sd = self._no_loadings(N_BASIS + 5), np.zeros(self.size)
        parts = self.parts(loadings)
        stretches = parts.dla_stretches if on_dla else parts.gpu_stretches
        stretches[:, :N_BASIS] = np.diag(_STRETCH_SDS)
        for cost_graph, shared in index.terms.items():
            for transfers, layers_ms in _borders(cost_graph, self.reference_ms[shared], on_dla):
                terms = self._n_terms * on_dla + shared[transfers]
                features = np.column_stack([layers_ms, np.full(len(terms), self._row_ms)])
                loadings[terms, N_BASIS:] = _BORDER_LAYER_SD * features[:, None]
                own_sd[terms] = _OWN_BORDER_SD * (layers_ms.max(axis=1)[:, None] + 2 * self._row_ms)
        return [Factors(loadings), Independent(own_sd)]

    def _unprofiled_blocks(self, index: SharedIndex) -> list[ResidualBlock]:
        """Return the parts of the latency's difference from the rows.

        They are the profiler's own cost, what other terms share, and what each term has alone.
        """
        has_row, is_transfer, is_copy = np.zeros((3, self._n_terms))
        for cost_graph, shared in index.terms.items():
            has_row[shared] = cost_graph.masks["gpu-time"]
            is_transfer[shared] = cost_graph.masks["transfer"]
            is_copy[shared] = np.arange(cost_graph.n_terms) >= cost_graph.n_layer_terms
        is_launch = np.arange(self._n_terms) == shared[cost_graph.launch_term]
        ms, row_ms = self.reference_ms, self._row_ms
        has_row *= -np.expm1(-10 * ms / row_ms)  # a term that takes no time has no row
        # Each is a standard deviation: of a scale on all rows and on the DLA's, and of a fixed time
        # for each row, each short row, each copy, each transfer and each subgraph.
        features = [
            0.15 * ms,
            0.04 * ms * (1 - has_row),
            0.25 * row_ms * has_row,
            0.3 * row_ms * has_row * np.exp(-ms / row_ms),
            0.4 * row_ms * has_row * is_copy,
            0.5 * row_ms * is_transfer,
            2 * row_ms * is_launch,
        ]
        loadings = self._no_loadings(len(features) + 3 * N_BASIS)
        parts, own_sd = self.parts(loadings), np.zeros(self.size)
        parts.unprofiled[:, : len(features)] = np.transpose(features)
        of_stretches = np.diag(np.tile(_STRETCH_SDS / 2, 3))
        parts.unprofiled_stretches[:-N_BASIS, len(features) :] = of_stretches
        variances = _UNPROFILED_SD**2 * ms * self._latency_ms + (0.2 * row_ms) ** 2 * is_copy
        self.parts(own_sd).unprofiled[:] = np.sqrt(variances)
        return [Factors(loadings[:, :3]), Factors(loadings[:, 3:]), Independent(own_sd)]

    def _unattributed_block(self, engines: Sequence[MeasuredEngine]) -> ResidualBlock:
        """Return the prior on how the time that is in no row depends on a plan's shape.

        No profile says where that time is spent, so other shapes may have much more or less of it.
        In particular, the GPU's own part of it may pass while a subgraph runs.
        """
        # The largest ratio may come from a timing that was disturbed.
        ratio = sorted([0, 0, *map(_unprofiled_ratio, engines)])[-2]
        on_gpu = min((_unprofiled_ratio(each) for each in engines if not each.subgraphs), default=0)
        of_overlaps = _OVERLAP_SD * np.minimum(1, on_gpu / _OVERLAP_RATIOS)
        loadings = self._no_loadings(4 * N_BASIS)
        sds = [*[_UNATTRIBUTED_SD * ratio] * (3 * N_BASIS), *of_overlaps]
        self.parts(loadings).unprofiled_stretches[:] = np.diag(sds)
        return Factors(loadings)


def _unprofiled_ratio(engine: MeasuredEngine) -> float:
    """Return the time that seems to be in no row of an engine's profile, over that which is."""
    profiled_ms = sum(row.ms for row in engine.rows)
    if not profiled_ms:
        return 0
    ratio = min(max(PROFILER_SLOWDOWN * min(engine.timings_ms) / profiled_ms - 1, 0), 1)
    # A small ratio may only mean that this profiler costs less than most.
    return ratio**2 / (ratio + PROFILER_SLOWDOWN - 1)


def _borders(
    cost_graph: CostGraph, term_ms: Floats, on_dla: bool
) -> Iterator[tuple[Indices, Floats]]:
    """Yield the terms of the transfers from one device, and then of those to it, by tensor.

    They come with the times of the layers beside them on that device, in the fastest precision: of
    the writer, the first reader, all readers, and all readers shared out over their inputs.
    """
    space, ends, is_own = cost_graph.space, cost_graph.edge_ends, np.equal(ON_DLA, on_dla)
    # The caller is a last group that runs on neither device.
    may_run = np.array([*(not on_dla or g.name in space.dla_nodes for g in space.groups), False])
    of_layers = term_ms[: cost_graph.n_layer_terms].reshape(-1, len(CHOICES))
    layer_ms = np.append(of_layers[:, is_own].min(axis=1), 0)
    is_outward = np.outer(is_own, ~is_own)

    edges = np.flatnonzero(may_run[ends.writers])
    transfers = cost_graph.conversion_terms[edges][:, is_outward]
    yield transfers, np.outer(layer_ms[ends.writers[edges]], [1, 0, 0, 0])

    readers = ends.readers[may_run[ends.readers]]
    edges, first, edge_of = np.unique(
        ends.edge_of_reader[may_run[ends.readers]], return_index=True, return_inverse=True
    )
    ms, n_inputs = layer_ms[readers], np.bincount(ends.readers)[readers]
    sums = np.bincount(edge_of, ms), np.bincount(edge_of, ms / n_inputs)
    transfers = cost_graph.conversion_terms[edges][:, is_outward.T]
    yield transfers, 0.6 * np.column_stack([np.zeros(len(edges)), ms[first], *sums])
