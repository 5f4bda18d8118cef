"""Choosing the calibrator with which a model drifts least in INT8."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from dlasplit_spaces.accuracy.batches import joined
from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.accuracy.rounding import RoundedModels
from dlasplit_spaces.accuracy.sections import sections
from dlasplit_spaces.calibration.methods import METHODS
from dlasplit_spaces.calibration.observe import Observer, runs_in
from dlasplit_spaces.calibration.scales import Ranges, float_tensors
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Choice
from dlasplit_spaces.samples.finding import set_aside
from dlasplit_spaces.samples.records import Samples
from dlasplit_spaces.space.definition import DEFAULT_METHOD, Method
from dlasplit_spaces.steps import step
from dlasplit_spaces.text import count

_MOST_MACS = 3e10  # for each calibrator
_MOST_BATCHES = 16

_log = logging.getLogger("dlasplit.calibration")


def choose_method(
    model: Path, graph: Graph, samples: Samples, scales_of: Callable[[Ranges], Mapping[str, float]]
) -> tuple[Method, Ranges]:
    """Return the calibrator with the least drift, and the ranges that it finds in all the samples.

    Each is tried on a few of the samples, with ranges that come from the others.
    """
    others, held_out = _split(graph, samples)
    observer = Observer(model, float_tensors(graph), runs_in(others) + runs_in(held_out))
    observer.add(others)
    method = DEFAULT_METHOD
    if held_out:
        candidates = {name: scales_of(observer.ranges(name)) for name in METHODS}
        try:
            drifts = _drifts(model, graph, candidates, held_out)
        except InputError as error:
            _log.warning("Using the %s calibrator, as none can be tried. %s", method, error)
        else:
            method = min(drifts, key=lambda name: drifts[name])
            _log.info(
                "Chose the %s calibrator. All in INT8, the drift on %s is: %s.",
                method,
                count(len(held_out), "held-out sample"),
                ", ".join(f"{name} {value:.3g}" for name, value in drifts.items()),
            )
    observer.add(held_out)
    return method, observer.ranges(method)


def _split(graph: Graph, samples: Samples) -> tuple[Samples, Samples]:
    """Hold out about a quarter of the samples, or as many as the budget of arithmetic allows."""
    batches = max(1, min(int(_MOST_MACS / max(1, graph.macs)), _MOST_BATCHES))
    held = min(len(set_aside(graph, samples)[1]), batches * samples.rows)
    return replace(samples, each=samples.each[held:]), replace(samples, each=samples.each[:held])


def _drifts(
    model: Path, graph: Graph, candidates: Mapping[Method, Mapping[str, float]], samples: Samples
) -> dict[Method, float]:
    """Return the drift of the whole model in INT8 under each calibrator's scales."""
    batches, placement = list(samples.batches()), dict.fromkeys(graph.named, Choice("gpu", "int8"))
    expected, drifts = joined(list(run_on_host(model, batches))), {}
    with step("Choosing a calibrator", "calibrator", len(candidates)) as choosing:
        for method, scales in choosing.counting(candidates.items()):
            rounded = RoundedModels(model, graph, scales).of(placement).SerializeToString()
            outputs = joined(list(run_on_host(rounded, batches)))
            drifts[method] = drift(outputs, expected, sections(graph))
    return drifts
