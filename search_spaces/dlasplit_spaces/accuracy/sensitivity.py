"""Estimating on the host how much drift each group causes in INT8 and in FP16."""

import math
from collections.abc import Sequence
from typing import Protocol

from dlasplit_spaces.accuracy.batches import joined
from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.accuracy.rounding import RoundedModels
from dlasplit_spaces.accuracy.sections import sections
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Choice, Precision
from dlasplit_spaces.samples.records import Arrays
from dlasplit_spaces.space.records import Group, Sensitivity
from dlasplit_spaces.steps import step

_MOST_RUNS = 160
_MOST_MACS = 1.2e12
_MOST_BATCHES = 8
_MOST_DRIFT = 10.0


class Surrounding(Protocol):
    """What runs before and after an engine's part of a model."""

    def engine_inputs(self, batch: Arrays) -> Arrays: ...

    def outputs(self, batch: Arrays, of_engine: Arrays) -> Arrays: ...


def affordable_batches(graph: Graph, groups: int) -> int:
    """Return how many batches the estimate can use within its budget of arithmetic."""
    runs = min(groups, _MOST_RUNS) + 1
    return max(1, min(int(_MOST_MACS / (max(1, graph.macs) * runs)), _MOST_BATCHES))


def estimate_sensitivity(
    rounded: RoundedModels,
    graph: Graph,
    groups: Sequence[Group],
    batches: Sequence[Arrays],
    ends: Surrounding | None = None,
) -> dict[str, Sensitivity]:
    """Return the sensitivity of each group, by name.

    The model runs with one group at a time in INT8, and once with all groups that allow it in FP16.
    A large model's groups go into INT8 a few at a time. Groups that run together share the drift
    equally, on the assumption that small errors add in their squares. With `ends`, the rounded
    models are only an engine's part of `graph`.
    """
    inputs = list(map(ends.engine_inputs, batches)) if ends else batches
    in_int8, in_fp16 = (
        [group for group in groups if any(c.precision == precision for c in group.choices)]
        for precision in ("int8", "fp16")
    )
    size = math.ceil(len(in_int8) / _MOST_RUNS) or 1
    chunks = [in_int8[start : start + size] for start in range(0, len(in_int8), size)]

    def outputs(lowered: Sequence[Group], precision: Precision) -> Arrays:
        placement = {name: Choice("gpu", precision) for group in lowered for name in group.nodes}
        found = run_on_host(rounded.of(placement).SerializeToString(), inputs)
        return joined(list(map(ends.outputs, batches, found) if ends else found))

    expected = outputs([], "fp32")

    def drift_per_group(lowered: Sequence[Group], precision: Precision) -> dict[str, float]:
        together = min(drift(outputs(lowered, precision), expected, sections(graph)), _MOST_DRIFT)
        return {group.name: together / math.sqrt(len(lowered)) for group in lowered}

    fp16 = drift_per_group(in_fp16, "fp16")
    int8: dict[str, float] = {}
    with step("Estimating sensitivity", "run", len(chunks)) as estimating:
        for chunk in estimating.counting(chunks):
            int8 |= drift_per_group(chunk, "int8")
    return {g.name: Sensitivity(fp16=fp16.get(g.name, 0), int8=int8.get(g.name, 0)) for g in groups}
