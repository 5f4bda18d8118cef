"""Exhaustive search over a few engines of each model, with the simulator's true times."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

from dlasplit.deployment.engines import Engine, Slot, Slots, undominated
from dlasplit.deployment.runs import cost_of, lateness_of
from dlasplit.deployment.throughput import MOST_COPIES
from dlasplit.goal import Goal
from dlasplit.study.scenario import Scenario
from dlasplit_spaces.plan import Choice, Plan
from tests.support.search.boards import Plain
from tests.support.search.deployment_lab import run_of, true_engine
from tests.support.search.optimum import best_plan

_LIMITS = 10
_CUTS = 16
_FOR_THROUGHPUT = 5
_FINALISTS = 8


def true_front(name: str, board: Plain) -> list[Engine]:
    """Return the plans with the least GPU time under limits on latency, and with one subgraph."""

    def least_gpu(**limits: Any) -> Engine:
        return true_engine(name, board, best_plan(board, Goal(minimize="gpu-time", **limits)))

    on_gpu = true_engine(name, board, board.space.automatic_plan(Choice("gpu", "int8")))
    ends = [on_gpu, least_gpu(), least_gpu(max_subgraphs=1)]
    limits_ms = np.geomspace(on_gpu.latency_ms, ends[1].latency_ms, _LIMITS + 2)[1:-1].tolist()
    return undominated([*ends, *(least_gpu(max_latency_ms=ms) for ms in limits_ms)])


def one_cut_plans(name: str, board: Plain) -> list[Engine]:
    """Return the INT8 plans that change device once, in either direction, as HaX-CoNN's do."""
    groups, engines = board.space.groups, []
    for cut, is_dla_first in product(np.linspace(0, len(groups), _CUTS + 1).round(), (True, False)):
        layers = {
            node: Choice("dla" if (number < cut) == is_dla_first else "gpu", "int8")
            for number, group in enumerate(groups)
            for node in group.nodes
        }
        engines.append(true_engine(name, board, Plan(layers)))
    return undominated(engines)


def least_cost(scenario: Scenario, engines: Mapping[str, Sequence[Engine]]) -> float:
    """Return the cost of the best deployment of these engines, or infinity if all are late."""
    if scenario.is_paced:
        return _least_load(scenario, engines, (), math.inf)
    return _least_time_per_image(scenario, *engines.values())


def _least_load(
    scenario: Scenario, engines: Mapping[str, Sequence[Engine]], slots: Slots, bound: float
) -> float:
    """Add one model after another. A part that is late already, or too costly, is not extended."""
    chosen, rest = scenario.models[: len(slots)], scenario.models[len(slots) :]
    least_ms = [
        *(slot.engine.gpu_ms for slot in slots),
        *(min(e.gpu_ms for e in engines[m.name]) for m in rest),
    ]
    least = (
        sum(ms * (model.fps or 0) for ms, model in zip(least_ms, scenario.models, strict=True))
        / 1000
    )
    if least >= bound:
        return bound
    part = replace(scenario, models=chosen)
    # The rates are multiples of each other, so a few frames tell all unless they pile up.
    for frames in [3] * bool(slots) + [24] * (not rest):
        if lateness_of(part, run_of(part, slots, least_frames=frames)) > 1:
            return bound
    if not rest:
        return least
    cores = (0, 1) if any(slot.dla_core == 0 for slot in slots) else (0,)
    for engine in sorted(engines[rest[0].name], key=lambda engine: engine.gpu_ms):
        for core in cores if engine.subgraphs else (None,):
            bound = _least_load(scenario, engines, (*slots, Slot(engine, core)), bound)
    return bound


def engines_for(core: int | None, engines: Sequence[Engine]) -> list[Engine]:
    """Return those to try for throughput: the GPU's fastest or, for a core, a spread of splits."""
    if core is None:
        return [min((one for one in engines if not one.subgraphs), key=lambda one: one.latency_ms)]
    split = sorted((one for one in engines if one.subgraphs), key=lambda one: one.gpu_ms)
    spread = np.linspace(0, len(split) - 1, _FOR_THROUGHPUT).round() if split else ()
    return [split[int(n)] for n in dict.fromkeys(spread)]


def _least_time_per_image(scenario: Scenario, engines: Sequence[Engine]) -> float:
    """Try every setting of the three devices for one model briefly, and the best few in full."""
    (on_gpu,), counts = engines_for(None, engines), range(1, MOST_COPIES + 1)
    settings = [None, *product(engines_for(0, engines), counts)]
    deployments = [
        (
            *([Slot(on_gpu, None, streams)] if streams else []),
            *(Slot(setting[0], core, setting[1]) for core, setting in enumerate(pair) if setting),
        )
        for streams, pair in product((0, *counts), combinations_with_replacement(settings, 2))
    ]

    def cost(slots: Slots, frames: int) -> float:
        run = run_of(scenario, slots, least_frames=frames)
        return cost_of(scenario, run) if lateness_of(scenario, run) <= 1 else math.inf

    finalists = sorted(filter(None, deployments), key=lambda slots: cost(slots, 6))[:_FINALISTS]
    return min(cost(slots, 24) for slots in finalists)
