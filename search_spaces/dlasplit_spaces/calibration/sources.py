"""Combining the user's sources of INT8 scales: the model's Q/DQ nodes, a cache, and samples."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dlasplit_spaces.calibration.placeholders import placeholders
from dlasplit_spaces.calibration.scales import LEVELS, Ranges, derived, unified
from dlasplit_spaces.calibration.scales import float_tensors as float_tensors
from dlasplit_spaces.calibration_cache import read_cache, scales_for
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.samples.finding import find_samples, set_aside
from dlasplit_spaces.samples.paths import cache_and_samples
from dlasplit_spaces.samples.records import Samples
from dlasplit_spaces.space.definition import DEFAULT_METHOD, Calibrator, Method, SpaceDefinition
from dlasplit_spaces.text import count, first_few

_log = logging.getLogger("dlasplit.calibration")


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """A model's INT8 scales by tensor name, with the samples behind them, if there were any."""

    scales: Mapping[str, float]
    """Each tensor's own scale. `scales.tied_for` gives those of a plan that uses the DLA."""

    tied: Mapping[str, float] = field(default_factory=dict)
    """The scales with all that the DLA can run on the DLA. Only set if there were no samples."""

    method: Method | None = None
    """The calibrator that was asked for or chosen, if there were samples."""

    peaks: Mapping[str, float] = field(default_factory=dict)
    """Each tensor's largest magnitude on the samples."""

    seen: Samples | None = None
    """The samples that were calibrated on."""

    unseen: Samples | None = None
    """The samples that were held out, for checking accuracy."""


def calibrate(
    model: Path, graph: Graph, paths: Sequence[Path], definition: SpaceDefinition, scratch: Path
) -> Calibration:
    """Find a model's INT8 scales, given the paths of `--calib`.

    A cache overrides the model's own scales, and samples give the scales that both lack.
    """
    given = dict(graph.scales)
    if given:
        _log.info(
            "Took out the model's Q/DQ nodes, and kept the scales of %s for the plans in INT8.",
            count(len(given), "activation"),
        )
    cache, sampled = cache_and_samples(paths)
    cached = scales_for(graph, read_cache(cache), cache) if cache else {}
    given |= cached
    if not sampled:
        _warn_of_placeholders(graph, cache, cached, {})
        scales = derived(graph, given)
        return Calibration(scales=scales, tied=unified(graph, scales))

    # ONNX Runtime is slow to import.
    from dlasplit_spaces.calibration.choosing import choose_method
    from dlasplit_spaces.calibration.observe import observe

    seen, unseen = set_aside(graph, find_samples(graph, sampled, definition.images, scratch))
    _log.info(
        "Calibrating on %s, and keeping %d to check on.", count(len(seen), "sample"), len(unseen)
    )

    def scales_of(ranges: Ranges) -> dict[str, float]:
        return derived(graph, _scales(graph, ranges) | given)

    names = float_tensors(graph)
    may_use_int8 = "int8" in definition.precisions or any(
        "int8" in (rule.precision or ()) for rule in definition.layers
    )
    if definition.calibrator == "auto" and may_use_int8 and not given.keys() >= set(names):
        method, ranges = choose_method(model, graph, seen, scales_of)
    else:
        method = _fixed(definition.calibrator)
        ranges = observe(model, names, seen, method)
    _warn_of_placeholders(graph, cache, cached, _scales(graph, ranges))
    return Calibration(
        scales=scales_of(ranges), method=method, peaks=ranges.peaks, seen=seen, unseen=unseen
    )


def recalibrate(earlier: Calibration, model: Path, graph: Graph, method: Calibrator) -> Calibration:
    """Extend the calibration of the user's model to a rewritten variant.

    For `auto`, the new tensors get the calibrator that was chosen for the user's model.

    The new nodes may make an old tensor share a wider range, and only samples can show what that
    costs. Without samples such a tensor is left with no range. So is a new partial mean, which may
    fill little of the range that bounds it.
    """
    old = {name: scale for name, scale in earlier.scales.items() if name in graph.tensors}
    if not earlier.seen:
        scales = derived(graph, old)
        tied = unified(graph, scales)
        means = {node.outputs[0] for node in graph.nodes if node.op == "AveragePool"}
        coarse = {name for name in old if tied[name] > earlier.tied.get(name, old[name])}
        coarse |= means - old.keys()
        kept = {name: scale for name, scale in scales.items() if name not in coarse}
        return replace(earlier, scales=kept, tied=unified(graph, kept))

    from dlasplit_spaces.calibration.observe import observe

    names = [name for name in float_tensors(graph) if name not in earlier.peaks]
    new = observe(model, names, earlier.seen, _fixed(method, earlier.method))
    scales = derived(graph, _scales(graph, new) | old)
    return replace(earlier, scales=scales, peaks={**earlier.peaks, **new.peaks})


def _fixed(calibrator: Calibrator, chosen: Method | None = None) -> Method:
    """Return the method that a calibrator stands for, without trying any."""
    return (chosen or DEFAULT_METHOD) if calibrator == "auto" else calibrator


def _scales(graph: Graph, ranges: Ranges) -> dict[str, float]:
    """Convert ranges to scales. Outputs are not clipped. A tensor that was always 0 gets none."""
    limits = ranges.limits | {n: ranges.peaks[n] for n in graph.outputs if n in ranges.peaks}
    return {name: limit / LEVELS for name, limit in limits.items() if limit > 1e-20}


def _warn_of_placeholders(
    graph: Graph, cache: Path | None, cached: Mapping[str, float], observed: Mapping[str, float]
) -> None:
    for reason, names in placeholders(graph, cached, observed).items() if cache else ():
        _log.warning(
            "%s has a likely placeholder for %s: %s. INT8 may give wrong results there. "
            "Calibrate again, or delete those lines and give --calib samples to fill them in.",
            cache,
            first_few(names),
            reason,
        )
