"""Judging joint runs: whether each model kept its rate and deadline, and which run is best."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import NamedTuple

from dlasplit.deployment.engines import Engine, Slot, Slots, key_of
from dlasplit.results import Deployment, EngineResult
from dlasplit.study.scenario import Scenario, ScenarioModel
from dlasplit_workers.board import EngineRun, Failure, JointRun
from dlasplit_workers.trt.runner.run_deployment import RATE_TOLERANCE

LEAST_COST = 1e-9
"""The cost of a deployment that leaves the GPU alone. Costs are compared by their ratios."""

NOISE = 0.02
"""Throughputs or powers that differ by less than this share count as tied."""

_WORTH_OF_A_COPY = 0.003
"""The share of the cost that each further copy must save in order to win."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """A deployment that has been run, with what came of it."""

    number: int
    slots: Slots
    outcome: JointRun | Failure
    rate_share: float = 1

    @property
    def figures(self) -> JointRun | None:
        return self.outcome if isinstance(self.outcome, JointRun) else None

    def engines(self) -> Iterator[tuple[Slot, EngineRun]]:
        """Yield each engine with its figures, or nothing if the run failed."""
        return zip(self.slots, self.figures.engines if self.figures else (), strict=False)


class ModelRun(NamedTuple):
    """How a model fared against its rate and its deadline."""

    model: ScenarioModel
    fps: float
    latency_p99_ms: float

    lateness: float
    """The larger of its p99 over its deadline, and its rate over the one kept. Over 1 is late."""


def frames_of(scenario: Scenario, engine: Engine) -> float:
    """Return the frames in one inference of an engine, which is 1 unless the batch is searched."""
    return engine.batch / scenario.model(engine.model).batches[0]


def model_runs(scenario: Scenario, run: Run) -> list[ModelRun]:
    """Return how each model fared in a run that did not fail."""
    found = []
    for model in scenario.models:
        own = [(slot.engine, one) for slot, one in run.engines() if slot.engine.model == model.name]
        fps = sum(frames_of(scenario, engine) * one.fps for engine, one in own)
        p99_ms = max(one.latency_p99_ms for _, one in own)
        by_rate = (1 - RATE_TOLERANCE) * (model.fps or 0) / fps
        by_deadline = p99_ms / (scenario.deadline_ms(model) or math.inf)
        found.append(ModelRun(model, fps, p99_ms, max(by_rate, by_deadline)))
    return found


def lateness_of(scenario: Scenario, run: Run) -> float:
    """Return the lateness of the model that fared worst, or infinity if the run cannot be used."""
    if not run.figures or not all(slot.engine.is_usable for slot in run.slots):
        return math.inf
    return max(own.lateness for own in model_runs(scenario, run))


def cost_of(scenario: Scenario, run: Run) -> float:
    """Return the objective of a run that did not fail, as a positive figure to minimize.

    That is the GPU's load at the rates that were asked for, the seconds for an image, or the watts.
    """
    assert run.figures
    if scenario.objective == "throughput":
        return 1 / deployment_of(scenario, run).throughput_fps
    if scenario.objective == "energy":
        return run.figures.watts or math.inf
    loads = ((scenario.model(one.model).fps or 0) * one.gpu_ms / 1000 for one, _, _ in run.slots)
    return max(sum(loads), LEAST_COST)


def repeats_of(runs: Sequence[Run]) -> list[list[Run]]:
    """Group the runs by their deployment."""
    groups: dict[object, list[Run]] = {}
    for run in runs:
        groups.setdefault(key_of(run.slots), []).append(run)
    return list(groups.values())


def ranked(scenario: Scenario, runs: Sequence[Run]) -> list[tuple[float, list[Run]]]:
    """Return each deployment that kept every limit in all of its runs, with its cost, best first.

    The GPU alone wins a tie within the noise, and so do fewer copies, since both are simpler to
    deploy. Failures before the first run that worked do not count, since the user has mended their
    cause.
    """
    kept = [
        (statistics.fmean(cost_of(scenario, run) for run in repeats), repeats)
        for repeats in repeats_of(list(dropwhile(lambda run: not run.figures, runs)))
        if all(lateness_of(scenario, run) <= 1 for run in repeats)
    ]

    def order(pair: tuple[float, list[Run]]) -> float:
        cost, (run, *_) = pair
        uses_dla = any(slot.dla_core is not None for slot in run.slots)
        margin = NOISE * (uses_dla and scenario.objective != "gpu-time")
        return cost * (1 + margin + _WORTH_OF_A_COPY * sum(slot.copies for slot in run.slots))

    return sorted(kept, key=order)


def deployment_of(scenario: Scenario, run: Run) -> Deployment:
    """Return the public record of a run that did not fail."""
    assert run.figures
    is_kept = {own.model.name: own.lateness <= 1 for own in model_runs(scenario, run)}
    engines = tuple(
        EngineResult(
            model=engine.model,
            trial=None if scenario.model(engine.model).is_bundle else engine.trial,
            dla_core=core,
            copies=copies,
            batch=engine.batch,
            dla_share=engine.dla_share,
            fps=figures.fps * frames_of(scenario, engine),
            latency_p99_ms=figures.latency_p99_ms,
            deadline_ms=scenario.deadline_ms(scenario.model(engine.model)),
            ends_ms=engine.ends_ms,
            drift=engine.drift,
            timing_only=engine.timing_only,
            meets_deadline=is_kept[engine.model],
        )
        for (engine, core, copies), figures in run.engines()
    )
    frames, watts, idle = sum(one.fps for one in engines), run.figures.watts, run.figures.idle_watts
    above_idle = max(watts - idle, 0) if watts and idle else None
    return Deployment(
        trial=run.number,
        simulated=scenario.probe.identity.simulated,
        arrangement=scenario.arrangement,
        throughput_fps=sum(one.fps * slot.engine.batch for slot, one in run.engines()),
        gpu_busy=min(sum(slot.engine.gpu_ms * one.fps for slot, one in run.engines()) / 1000, 1),
        watts=watts,
        watts_above_idle=above_idle,
        joules_per_frame=watts and watts / frames,
        joules_per_frame_above_idle=above_idle and above_idle / frames,
        engines=engines,
    )
