"""Combining the user's sources of INT8 scales: the model's Q/DQ nodes, a cache, and samples."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dlasplit_spaces.calibration.scales import derived, unified
from dlasplit_spaces.calibration_cache import read_cache, scales_for
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.samples.finding import find_samples, set_aside
from dlasplit_spaces.samples.paths import cache_and_samples
from dlasplit_spaces.samples.records import Samples
from dlasplit_spaces.space.definition import Calibrator, SpaceDefinition
from dlasplit_spaces.text import count

_log = logging.getLogger("dlasplit.calibration")


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """A model's INT8 scales by tensor name, with the samples behind them, if there were any."""

    scales: Mapping[str, float]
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
            "Took out the model's Q/DQ nodes, which the DLA cannot run, and kept their %s.",
            count(len(given), "scale"),
        )
    cache, sampled = cache_and_samples(paths)
    if cache:
        given |= scales_for(graph, read_cache(cache), cache)
    if not sampled:
        return Calibration(scales=unified(graph, derived(graph, given)))

    from dlasplit_spaces.calibration.observe import observe  # ONNX Runtime is slow to import

    seen, unseen = set_aside(graph, find_samples(graph, sampled, definition.images, scratch))
    _log.info(
        "Calibrating on %s, and keeping %d to check on.", count(len(seen), "sample"), len(unseen)
    )
    peaks, limits = observe(model, float_tensors(graph), seen, definition.calibrator)
    # The model's outputs are never clipped.
    limits |= {name: peaks[name] for name in graph.outputs if name in peaks}
    scales = unified(graph, derived(graph, _scales(limits) | given))
    return Calibration(scales=scales, peaks=peaks, seen=seen, unseen=unseen)


def recalibrate(earlier: Calibration, model: Path, graph: Graph, method: Calibrator) -> Calibration:
    """Extend the calibration of the user's model to a rewritten variant.

    The new nodes may make an old tensor share a wider range, and only samples can show what that
    costs. Without samples such a tensor is left with no range. So is a new partial mean, which may
    fill little of the range that bounds it.
    """
    old = {name: scale for name, scale in earlier.scales.items() if name in graph.tensors}
    if not earlier.seen:
        tied = unified(graph, derived(graph, old))
        means = {node.outputs[0] for node in graph.nodes if node.op == "AveragePool"}
        coarse = {name for name in old if tied[name] > old[name]} | (means - old.keys())
        return replace(earlier, scales={name: tied[name] for name in tied if name not in coarse})

    from dlasplit_spaces.calibration.observe import observe

    names = [name for name in float_tensors(graph) if name not in earlier.peaks]
    new = observe(model, names, earlier.seen, method)
    scales = unified(graph, derived(graph, _scales(new.limits) | old))
    return replace(earlier, scales=scales, peaks={**earlier.peaks, **new.peaks})


def float_tensors(graph: Graph) -> list[str]:
    """Return the tensors that INT8 needs a range for: the floats that are not constants."""
    return [name for name in (*graph.inputs, *graph.producer) if graph.tensors[name].is_float]


def _scales(limits: Mapping[str, float]) -> dict[str, float]:
    """Convert clipping limits to scales. A tensor that was always 0 gets none."""
    return {name: limit / 127 for name, limit in limits.items() if limit > 1e-20}
