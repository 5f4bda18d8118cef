"""Making the variants whose ends are cut off, and those whose engines leave the GPU alone."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dlasplit.disk import flush
from dlasplit.pool.pool import BoardPool
from dlasplit.setup.cut_request import CutRequest
from dlasplit.setup.models import CalibratedModel
from dlasplit.setup.spaces import probed_variant, workload_for
from dlasplit.study.accuracy import SAMPLES_FILE
from dlasplit.study.ends import EndFile, StoredEnds
from dlasplit.study.target import target_for
from dlasplit.study.variant import Variant
from dlasplit_spaces.accuracy.batches import read_batches, write_batches
from dlasplit_spaces.calibration.scales import LEVELS
from dlasplit_spaces.dla.rules import DlaRefusal, refusals
from dlasplit_spaces.dla.targets import MOST_CAPABLE
from dlasplit_spaces.ends.cut import Cut, narrowest_cut
from dlasplit_spaces.ends.files import write_parts
from dlasplit_spaces.ends.host import time_ends
from dlasplit_spaces.ends.obstacles import describe_obstacles, refused_by
from dlasplit_spaces.plan import CUT_ENDS
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.space.dla_only import nodes_kept_on_gpu, on_dla_alone
from dlasplit_workers.board import Probe, Workload
from dlasplit_workers.locks import between_timings

_log = logging.getLogger(__name__)

_MAY_NOT_CUT = "Its ends would have to be cut off, and `cut_ends` forbids that."
_NO_CHOICE = DlaRefusal(
    "a rule of the space file, or values too large for FP16, keep it on the GPU",
    "Change that rule, or scale those values down.",
)


class CutVariants(NamedTuple):
    """The variants that were made, and why there is none for the DLA alone, if so."""

    variants: list[Variant]
    obstacle: str | None


def cut_variants(
    models: Sequence[CalibratedModel],
    own: Variant,
    pool: BoardPool,
    definition: SpaceDefinition,
    request: CutRequest,
) -> CutVariants:
    """Cut each model where a board's refusals call for it. Only the parts' files are kept."""
    found = []
    for model in models:
        found.append(_variants_of(model, own, pool, definition, request))
        model.source.model.unlink()
    variants = [variant for each in found for variant in each.variants]
    is_possible = any(variant.space.options.dla_only for variant in variants)
    return CutVariants(variants, found[0].obstacle if found and not is_possible else None)


def _variants_of(
    model: CalibratedModel,
    own: Variant,
    pool: BoardPool,
    definition: SpaceDefinition,
    request: CutRequest,
) -> CutVariants:
    """Return what was asked for of one model: its variant for the DLA alone, and its cut one."""
    whole = workload_for(model, own.workload)
    probe = pool.probe(whole)
    cut = narrowest_cut(whole.graph, _refused(whole, probe))
    obstacle, has_ends = describe_obstacles(cut.obstacles), bool(cut.before or cut.after)
    if has_ends and not request.may_cut:
        return CutVariants([], obstacle or _MAY_NOT_CUT)
    wants_dla_only = request.tries_dla_only and probe.dla_cores > 0 and not obstacle
    wants_cut = has_ends and not request.is_dla_only and _can_run(whole, cut)
    if not wants_dla_only and not wants_cut:
        return CutVariants([], obstacle)
    with between_timings():
        variant = _variant(model, whole, probe, cut, definition)
    variants = [variant] if wants_cut else []
    if not wants_dla_only:
        return CutVariants(variants, obstacle)
    if kept := nodes_kept_on_gpu(variant.space):
        return CutVariants(variants, describe_obstacles(dict.fromkeys(kept, _NO_CHOICE)))
    return CutVariants([replace(variant, space=on_dla_alone(variant.space)), *variants], None)


def _refused(whole: Workload, probe: Probe) -> dict[str, DlaRefusal]:
    """Return what the board's DLA refuses or, if it has none, what the rules for Orin do."""
    if probe.dla_cores:
        return refused_by(whole.graph, target_for(probe), probe.refusals)
    by_rules = {name: one.reason for name, one in refusals(whole.graph, MOST_CAPABLE).items()}
    return refused_by(whole.graph, MOST_CAPABLE, by_rules)


def _can_run(whole: Workload, cut: Cut) -> bool:
    """Tell whether the host can run a cut's ends. An obstacle within one is a plugin."""
    return cut.obstacles.keys().isdisjoint((*cut.before, *cut.after))


def _variant(
    model: CalibratedModel, whole: Workload, probe: Probe, cut: Cut, definition: SpaceDefinition
) -> Variant:
    """Write the parts of a model, and return the variant of its engine."""
    source, calibration = model
    target = source.model.with_stem(source.model.stem.replace("whole", "engine"))
    graph, before, after = write_parts(source.model, source.graph, cut, target)
    # As with the model's own outputs, the largest values matter most and are not clipped.
    peaks = {name: calibration.peaks.get(name, 0) / LEVELS for name in graph.outputs}
    scales = {
        name: max(scale, peaks.get(name, 0))
        for name, scale in calibration.scales.items()
        if name in graph.tensors
    }
    pins = {name: pin for name, pin in source.pins.items() if name in graph.named}
    engine = CalibratedModel(
        source._replace(model=target, graph=graph, pins=pins), replace(calibration, scales=scales)
    )
    kept = {name: why for name, why in probe.refusals.items() if name in graph.named}
    variant = probed_variant(
        engine, workload_for(engine, whole), replace(probe, refusals=kept), definition
    )
    flush(*filter(None, (target, before, after)))
    if not (before or after):
        return variant
    ends = StoredEnds(before=EndFile.of(before), after=EndFile.of(after), ms=0)
    if whole.samples and graph.inputs != whole.graph.inputs:
        running = ends.opened(target.parent, graph, ())
        samples = target.with_name(f"{target.stem}-{SAMPLES_FILE}")
        write_batches(samples, map(running.engine_inputs, read_batches(whole.samples)))
        flush(samples)
        ends = replace(ends, samples=samples.name)
    batch = next(read_batches(whole.samples)) if whole.samples else {}
    ends = replace(ends, ms=time_ends(list(filter(None, (before, after))), whole.graph, batch))
    space = replace(variant.space, rewrites=(*variant.space.rewrites, CUT_ENDS))
    return replace(variant, space=space, ends=ends)
