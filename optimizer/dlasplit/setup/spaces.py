"""Building each variant's search space from its probe, its scales and the user's rules."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from dlasplit.pool.answers import describe_error
from dlasplit.pool.pool import BoardPool
from dlasplit.setup.models import CalibratedModel
from dlasplit.study.variant import Variant
from dlasplit_spaces.accuracy.batches import read_batches
from dlasplit_spaces.accuracy.tail import body_file, body_of
from dlasplit_spaces.calibration.scales import overflowing
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import Outage
from dlasplit_spaces.space.build import Restrictions, build_space
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.space.records import SearchSpace, Sensitivity
from dlasplit_spaces.typed.choices import unquantized_on_gpu
from dlasplit_workers.board import Probe, Workload
from dlasplit_workers.locks import between_timings

_log = logging.getLogger(__name__)


def probe_variants(
    models: Sequence[CalibratedModel],
    own: Workload,
    probe: Probe,
    pool: BoardPool,
    definition: SpaceDefinition,
) -> list[Variant]:
    """Probe each rewritten model on a board, and build the search space of every model.

    `own` and `probe` belong to the first model, the user's. A rewritten one that the board cannot
    use is left out, and its file is deleted.
    """
    _log.debug("Finding each layer's choices")
    variants = [probed_variant(models[0], own, probe, definition)]
    for number, model in enumerate(models[1:], start=1):
        _log.debug("Probing rewritten model %d of %d", number, len(models) - 1)
        source, workload = model.source, workload_for(model, own)
        try:
            if probe.dla_cores or not source.needs_dla:
                variants.append(probed_variant(model, workload, pool.probe(workload), definition))
                continue
        except Outage:
            raise
        except Exception as error:  # a board of the user's own may raise anything
            rewrites = ", ".join(source.rewrites)
            _log.warning("Leaving out the rewrites %s. %s", rewrites, describe_error(error))
        source.model.unlink()
    _log.debug("Setting up the search")
    return variants


def workload_for(model: CalibratedModel, like: Workload) -> Workload:
    """Return a model's workload, with the settings of another."""
    source = model.source
    return replace(
        like,
        graph=source.graph,
        model=source.model.absolute(),
        model_sha256=sha256(source.model),
        scales=model.calibration.scales,
    )


def probed_variant(
    model: CalibratedModel, workload: Workload, probe: Probe, definition: SpaceDefinition
) -> Variant:
    """Return the variant of a model, with the choices that its probe and its scales allow."""
    graph = workload.graph
    restrictions = Restrictions(
        refusals=probe.refusals,
        precisions=probe.precisions,
        max_subgraphs=probe.max_subgraphs,
        ranged=graph.tensors if workload.timing_only else workload.scales,
        overflowing=overflowing(graph, model.calibration.peaks),
        refused_precisions=probe.refused_precisions,
        unranged_on_gpu=unquantized_on_gpu(graph, workload.scales)
        if probe.typing == "strong"
        else (),
    )
    space = build_space(graph, definition, restrictions, model.source.pins)
    return Variant(
        workload=workload, probe=probe, space=replace(space, rewrites=model.source.rewrites)
    )


def with_sensitivities(variants: Sequence[Variant]) -> SearchSpace:
    """Return the whole search space, with an estimate of the drift that each group would cause.

    A group that several variants share is tried only in the first. All get the same batches.
    """
    # ONNX Runtime is slow to import.
    from dlasplit_spaces.accuracy.rounding import RoundedModels
    from dlasplit_spaces.accuracy.sensitivity import affordable_batches, estimate_sensitivity

    _log.debug("Estimating sensitivity")
    own = variants[0]
    assert own.workload.samples
    most = affordable_batches(own.space.graph, len(own.space.groups))
    batches = list(islice(read_batches(own.workload.samples), most))
    known: dict[tuple[str, ...], Sensitivity] = {}
    spaces, whole = [], body_of(own.space.graph)
    for variant in variants:
        space, workload = variant.space, variant.workload
        if new := [group for group in space.groups if group.nodes not in known]:
            with between_timings(), body_file(workload.model, space.graph) as (model, body):
                rounded = RoundedModels(model, body, workload.scales)
                if variant.ends:
                    ends = variant.ends.opened(workload.model.parent, body, whole.outputs)
                    estimates = estimate_sensitivity(rounded, whole, new, batches, ends)
                else:
                    estimates = estimate_sensitivity(rounded, body, new, batches)
            known |= {group.nodes: estimates[group.name] for group in new}
        by_group = {group.name: known[group.nodes] for group in space.groups}
        spaces.append(replace(space, sensitivities=by_group))
    _log.debug("Setting up the search")
    return replace(spaces[0], rewritten=tuple(spaces[1:]))
