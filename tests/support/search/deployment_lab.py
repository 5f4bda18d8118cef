"""One search for a deployment on a simulated board, in memory, and that board's true figures."""

import math
import time
from collections.abc import Mapping, Sequence

from dlasplit.deployment.engines import Engine, Slots, engine_of
from dlasplit.deployment.fronts import FrontFinder
from dlasplit.deployment.planner import due_runs, may_propose, propose, unconfirmed
from dlasplit.deployment.runs import Run, cost_of, lateness_of, ranked
from dlasplit.goal import Goal
from dlasplit.study.scenario import DeploymentObjective, Scenario, ScenarioModel
from dlasplit.study.settings import DEFAULT_BUILDS_PER_MODEL, BoardSettings, Budget
from dlasplit_spaces.plan import Plan
from dlasplit_workers.board import Failure, JointRun
from dlasplit_workers.simulator.joint_run import run_jointly, stretches_of
from dlasplit_workers.simulator.modules import MODULES
from dlasplit_workers.simulator.queues import Source
from tests.support.search.boards import NOISE, Plain
from tests.support.search.lab import Lab

_GOAL = Goal(minimize="gpu-time")


def scenario_of(board: Plain, objective: DeploymentObjective, *models: ScenarioModel) -> Scenario:
    return Scenario(
        name="",
        models=models,
        objective=objective,
        arrangement="processes",
        board_settings=BoardSettings(board=None),
        budget=Budget(trials=DEFAULT_BUILDS_PER_MODEL),
        probe=board.probe,
    )


def true_engine(model: str, board: Plain, plan: Plan) -> Engine:
    """Return a plan's engine with its times free of noise."""
    engine, totals = board.costs.engine(plan), board.truth(plan)
    return Engine(
        model=model,
        trial=0,
        latency_ms=totals.latency_ms,
        gpu_ms=totals.gpu_ms,
        subgraphs=len(engine.subgraphs),
        dla_share=0,
        profiled=tuple(stretches_of(engine, board.costs.speeds)),
    )


def run_of(
    scenario: Scenario, slots: Slots, noise: float = 0, seed: int = 0, **details: int
) -> Run:
    """Run a deployment whose engines have their true stretches."""
    outcome: JointRun | Failure = Failure("load-failed", "There are too many loadables.")
    loadables = (
        sum(copies * engine.subgraphs for engine, own, copies in slots if own == core)
        for core in range(scenario.probe.dla_cores)
    )
    if max(loadables) <= scenario.probe.max_subgraphs:
        rates = {model.name: model.fps for model in scenario.models if scenario.is_paced}
        sources = [
            Source(one.stretches, 0, core or 0, n, rates.get(one.model)) for one, core, n in slots
        ]
        power = MODULES[f"agx-{scenario.probe.chip}"].power
        outcome = run_jointly(sources, scenario.arrangement, power, noise, seed, **details)
    return Run(number=seed, slots=slots, outcome=outcome)


class DeploymentLab:
    """A search that does as the real loop does, with a board for each model."""

    def __init__(self, scenario: Scenario, boards: Mapping[str, Plain], seed: int = 0) -> None:
        self.scenario, self._seed = scenario, seed
        self.labs = {
            name: Lab(board, _GOAL, seed, DEFAULT_BUILDS_PER_MODEL)
            for name, board in boards.items()
        }
        self.engines: dict[str, list[Engine]] = {name: [] for name in boards}
        self.runs: list[Run] = []
        self.proposal_s: list[float] = []
        self._truths: dict[Engine, Engine] = {}
        self._finders = {
            name: FrontFinder(name, board.space, _GOAL, board.probe.chip, seed)
            for name, board in boards.items()
        }
        self._note_engines()

    def search(self) -> Slots | None:
        """Search to the end, and return the best deployment."""
        for baseline in due_runs(self.scenario, self.engines, self.runs):
            self._run(baseline)
        while slots := self._proposal() or unconfirmed(self.scenario, self.runs):
            unbuilt = {engine.model: engine.params for engine, _, _ in slots if engine.params}
            for name, params in unbuilt.items():
                self.labs[name].build(params)
            self._note_engines()
            if not unbuilt:
                self._run(slots)
        ranking = ranked(self.scenario, self.runs)
        return ranking[0][1][0].slots if ranking else None

    def true_cost(self, slots: Slots | None) -> float:
        """Return a deployment's cost without noise, or infinity if it is late by over the noise."""
        run = slots and run_of(self.scenario, self.with_true_times(slots))
        if not run or lateness_of(self.scenario, run) > 1 + NOISE:
            return math.inf
        return cost_of(self.scenario, run)

    def _proposal(self) -> Slots | None:
        if not may_propose(self.scenario, self.runs):
            return None
        began, engines = time.perf_counter(), dict[str, Sequence[Engine]](self.engines)
        for model in self.scenario.models:
            if not (lab := self.labs[model.name]).is_spent:
                front = self._finders[model.name].front(
                    lab.trials, self.scenario.longest_latency_ms(model)
                )
                engines[model.name] = [*engines[model.name], *front]
        slots = propose(self.scenario, engines, self.runs)
        self.proposal_s.append(time.perf_counter() - began)
        return slots

    def _note_engines(self) -> None:
        for name, lab in self.labs.items():
            for trial in lab.trials[len(self.engines[name]) :]:
                self.engines[name].append(engine := engine_of(name, trial, _GOAL))
                self._truths[engine] = true_engine(name, lab.board, trial.plan)

    def with_true_times(self, slots: Slots) -> Slots:
        return tuple(slot._replace(engine=self._truths[slot.engine]) for slot in slots)

    def _run(self, slots: Slots) -> None:
        run = run_of(
            self.scenario, self.with_true_times(slots), NOISE, 1000 * self._seed + len(self.runs)
        )
        self.runs.append(Run(number=len(self.runs), slots=slots, outcome=run.outcome))
