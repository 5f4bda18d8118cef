"""Exhaustive search over a few engines of each model, with the simulator's true times."""

import math
from collections.abc import Iterable, Mapping, Sequence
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
        options = [
            [
                Slot(engine, core)
                for engine in sorted(engines[model.name], key=lambda engine: engine.gpu_ms)
                for core in ((0, 1) if engine.subgraphs else (None,))
            ]
            for model in scenario.models
        ]
        return _least_load(scenario, options, (), math.inf)
    return _least_time_per_image(scenario, *engines.values())


def _least_load(
    scenario: Scenario, options: Sequence[Sequence[Slot]], slots: Slots, bound: float
) -> float:
    """Add one model after another to `slots`. `options` has each further model's, cheapest first.

    An option that is late beside these slots alone is dropped, and a part that is too costly with
    the cheapest of the rest is not extended.
    """

    def load(chosen: Iterable[Slot]) -> float:
        return sum(one.gpu_ms * (scenario.model(one.model).fps or 0) for one, _, _ in chosen) / 1000

    if not options:
        return min(load(slots), bound) if _is_in_time(scenario, slots, 24) else bound
    least = load([*slots, *(own[0] for own in options)])
    narrowed = []
    for own in options:
        cheap = (one for one in own if least + load([one]) - load(own[:1]) < bound)
        # The rates are multiples of each other, so a few frames tell all unless they pile up.
        if not (kept := [one for one in cheap if _is_in_time(scenario, (*slots, one), 3)]):
            return bound
        least += load(kept[:1]) - load(own[:1])
        narrowed.append(kept)
    first, *rest = sorted(narrowed, key=len)
    has_core = any(slot.dla_core is not None for slot in slots)
    for slot in first:
        if has_core or not slot.dla_core:  # the cores are alike
            bound = _least_load(scenario, rest, (*slots, slot), bound)
    return bound


def _is_in_time(scenario: Scenario, slots: Slots, frames: int) -> bool:
    by_model = {slot.engine.model: slot for slot in slots}
    part = replace(scenario, models=tuple(one for one in scenario.models if one.name in by_model))
    run = run_of(part, tuple(by_model[one.name] for one in part.models), least_frames=frames)
    return lateness_of(part, run) <= 1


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
