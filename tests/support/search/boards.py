"""Simulated boards: one whose costs add up, and some that break the cost model's assumptions."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Plan
from dlasplit_spaces.space.build import Restrictions, build_space
from dlasplit_spaces.space.file import load_definition
from dlasplit_workers.board import Measurement, Workload
from dlasplit_workers.simulator.board import simulated_board
from dlasplit_workers.simulator.costs import Totals
from dlasplit_workers.simulator.engine import SimulatedEngine, SimulatedStep
from dlasplit_workers.simulator.roofline import Free, Speeds
from dlasplit_workers.simulator.timing import time_engine

NOISE = 0.01


@dataclass(frozen=True)
class _Fixed(Free):
    """Work that takes a given time at any speed."""

    time_ms: float

    def ms(self, speeds: Speeds) -> float:
        return self.time_ms


class Plain:
    """A simulated AGX with one model. Unlike a real board, it can tell a plan's true cost."""

    def __init__(self, name: str, graph: Graph) -> None:
        board = simulated_board(name)
        workload = Workload(graph=graph, model=Path(), model_sha256="", timing_only=True)
        self.probe, self.costs = board.probe(workload), board.costs(workload)
        self.target = board.target
        allowed = Restrictions(
            refusals=self.probe.refusals,
            precisions=self.probe.precisions,
            max_subgraphs=self.probe.max_subgraphs,
            ranged=graph.tensors,
        )
        self.space = build_space(graph, load_definition("default"), allowed)

    def measure(self, plan: Plan, seed: int) -> Measurement:
        engine = self._engine(plan)
        timing, profile = time_engine(engine, self.costs.speeds, NOISE, seed)
        return Measurement(
            timing=timing, placement=engine.placement, subgraphs=engine.subgraphs, profile=profile
        )

    def truth(self, plan: Plan) -> Totals:
        """Return a plan's times without noise."""
        return Totals.of(self._engine(plan), self.costs.speeds)

    def _engine(self, plan: Plan) -> SimulatedEngine:
        engine = self.costs.engine(plan)
        times = self._distort(engine.steps, [step.ms(self.costs.speeds) for step in engine.steps])
        steps = zip(engine.steps, times, strict=True)
        return replace(engine, steps=tuple(s._replace(works=(_Fixed(ms),)) for s, ms in steps))

    def factor(self, kind: str, *, has_macs: bool) -> float:
        """Return how much longer a kind of row takes than on the plain board."""
        return 1

    def _distort(self, steps: Sequence[SimulatedStep], times: list[float]) -> list[float]:
        """Return the steps' true times, given those on the plain board."""
        named = self.space.graph.named
        return [
            ms * self.factor(step.kind, has_macs=any(named[name].macs for name in step.nodes))
            for step, ms in zip(steps, times, strict=True)
        ]


class NonAdditive(Plain):
    """A board whose costs do not add up.

    A subgraph's time depends on its size and on exactly which layers it has, and the GPU is slow
    for a few layers after each subgraph.
    """

    def _distort(self, steps: Sequence[SimulatedStep], times: list[float]) -> list[float]:
        distorted, gpu_slowdown = [], 0.0
        for step, ms in zip(steps, times, strict=True):
            if step.kind == "dla":
                random_factor = random.Random(step.name).lognormvariate(0, 0.04)
                size_factor = 1.3 - 0.45 * math.exp(-(((len(step.nodes) - 30) / 40) ** 2))
                distorted.append(ms * random_factor * size_factor)
                gpu_slowdown = 0.6
            else:
                distorted.append(ms * (1 + gpu_slowdown))
                gpu_slowdown *= 0.7
        return distorted


class HeavyTailed(Plain):
    """A board where one timing in ten and one row in thirty is too long, at times tenfold."""

    def measure(self, plan: Plan, seed: int) -> Measurement:
        rng, plain = random.Random(f"outliers {seed}"), super().measure(plan, seed)

        def disturbed(ms: float, probability: float) -> float:
            return (
                ms * min(10, 0.8 + 0.2 * rng.paretovariate(1)) if rng.random() < probability else ms
            )

        return replace(
            plain,
            timing=replace(plain.timing, median_ms=disturbed(plain.timing.median_ms, 1 / 10)),
            profile=tuple(replace(row, ms=disturbed(row.ms, 1 / 30)) for row in plain.profile),
        )


class WrongPrior(Plain):
    """A board whose transfers take ten times as long, and GPU layers without arithmetic a tenth."""

    def factor(self, kind: str, *, has_macs: bool) -> float:
        if kind == "transfer":
            return 10
        return 1 if has_macs or kind == "dla" else 0.1


class SlowDla(Plain):
    """A board whose DLA is ten times slower."""

    def factor(self, kind: str, *, has_macs: bool) -> float:
        return 10 if kind == "dla" else 1


class Unprofiled(Plain):
    """A board that gives a latency but no profile."""

    def measure(self, plan: Plan, seed: int) -> Measurement:
        return replace(super().measure(plan, seed), profile=())


AWKWARD: Mapping[str, type[Plain]] = {
    "Non-additive": NonAdditive,
    "Heavy-tailed noise": HeavyTailed,
    "Transfers 10x": WrongPrior,
    "DLA 10x": SlowDla,
    "No profile": Unprofiled,
}
"""The boards that break an assumption of the cost model or its prior, by their names in reports."""
