"""The choices that a board, the calibration and the user leave each form of a model."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from dlasplit.pool.pool import BoardPool
from dlasplit.pool.validation import describe_error
from dlasplit.setup.variants import CalibratedVariant
from dlasplit.study.settings import StoredVariant
from dlasplit_spaces.accuracy.batches import read_batches
from dlasplit_spaces.calibration.scales import overflowing
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import Outage
from dlasplit_spaces.space.build import Restrictions, build_space
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.space.records import SearchSpace, Sensitivity
from dlasplit_workers.board import Probe, Workload
from dlasplit_workers.locks import between_timings

_log = logging.getLogger(__name__)


class ProbedVariant(NamedTuple):
    workload: Workload
    probe: Probe
    space: SearchSpace

    @property
    def record(self) -> StoredVariant:
        return StoredVariant(
            file=self.workload.model.name,
            model_sha256=self.workload.model_sha256,
            scales=self.workload.scales,
            refusals=self.probe.refusals,
        )


def build_spaces(
    variants: Sequence[CalibratedVariant],
    own: Workload,
    probe: Probe,
    pool: BoardPool,
    definition: SpaceDefinition,
) -> list[ProbedVariant]:
    """`own` and `probe` are the user's model's. A rewritten form that is of no use is deleted."""
    _log.debug("Finding each layer's choices")
    found = [_with_space(variants[0], own, probe, definition)]
    for number, variant in enumerate(variants[1:], start=1):
        _log.debug("Probing rewritten model %d of %d", number, len(variants) - 1)
        form, scales = variant.variant, variant.calibration.scales
        model = form.model.absolute()
        workload = replace(
            own, graph=form.graph, model=model, model_sha256=sha256(model), scales=scales
        )
        try:
            if probe.dla_cores or not form.needs_dla:
                found.append(_with_space(variant, workload, pool.probe(workload), definition))
                continue
        except Outage:
            raise
        except Exception as error:  # a board of the user's own may raise anything
            _log.warning(
                "Leaving out the rewrites %s. %s",
                ", ".join(form.rewrites),
                describe_error(error),
            )
        model.unlink()
    _log.debug("Setting up the search")
    return found


def _with_space(
    variant: CalibratedVariant, workload: Workload, probe: Probe, definition: SpaceDefinition
) -> ProbedVariant:
    graph = workload.graph
    allowed = Restrictions(
        refusals=probe.refusals,
        precisions=probe.precisions,
        max_subgraphs=probe.max_subgraphs,
        ranged=graph.tensors if workload.timing_only else workload.scales,
        overflowing=overflowing(graph, variant.calibration.peaks),
    )
    space = build_space(graph, definition, allowed, variant.variant.pins)
    return ProbedVariant(workload, probe, replace(space, rewrites=variant.variant.rewrites))


def with_sensitivities(space: SearchSpace, workloads: Sequence[Workload]) -> SearchSpace:
    """A group that several forms share is tried in the first of them. All get the same batches."""
    # ONNX Runtime is slow to import.
    from dlasplit_spaces.accuracy.sensitivity import affordable_batches, estimate_sensitivity
    from dlasplit_spaces.accuracy.typed import TypedModels

    _log.debug("Estimating sensitivity")
    assert workloads[0].samples
    most = affordable_batches(space.graph, len(space.groups))
    batches = list(islice(read_batches(workloads[0].samples), most))
    known: dict[tuple[str, ...], Sensitivity] = {}
    variants = []
    for variant, workload in zip(space.variants, workloads, strict=True):
        if new := [group for group in variant.groups if group.nodes not in known]:
            with between_timings():
                typed = TypedModels(workload.model, variant.graph, workload.scales)
                harms = estimate_sensitivity(typed, variant.graph, new, batches)
            known |= {group.nodes: harms[group.name] for group in new}
        variants.append(
            replace(variant, harms={group.name: known[group.nodes] for group in variant.groups})
        )
    _log.debug("Setting up the search")
    return replace(variants[0], rewritten=tuple(variants[1:]))
