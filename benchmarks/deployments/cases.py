"""Drawing one scenario, searching it, and finding the costs of the rivals there."""

import functools
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.deployments.exhaustive import least_cost, one_cut_plans, true_front
from benchmarks.deployments.local_search import least_local_cost
from dlasplit.deployment.baselines import baseline_deployments
from dlasplit.deployment.engines import Engine
from dlasplit.study.scenario import DeploymentObjective, ScenarioModel
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Choice
from tests.support.exports import filled, graph_of
from tests.support.search.boards import Plain
from tests.support.search.deployment_lab import DeploymentLab, scenario_of


class Case(NamedTuple):
    """One search to make."""

    objective: DeploymentObjective
    board: str
    files: Sequence[Path]
    seed: int


class Score(NamedTuple):
    """What came of a case. A cost is infinite where the deployment is late, or there is none."""

    case: Case
    cost: float
    rivals: Mapping[str, float]
    """Their costs by name. The first is the search that knows the true times."""

    builds: int
    runs: int
    proposal_s: Sequence[float]


@functools.cache
def _graph(file: Path) -> Graph:
    return graph_of(filled(file))


@functools.cache
def _model(board_name: str, file: Path) -> tuple[Plain, list[Engine], list[Engine]]:
    board = Plain(board_name, _graph(file))
    return board, true_front(file.stem, board), one_cut_plans(file.stem, board)


def _models(case: Case, boards: Mapping[str, Plain]) -> list[ScenarioModel]:
    """Draw the rates and deadlines, in proportion to each model's time on the GPU.

    The rates are in the ratios 1, 2 and 4, and would load the GPU alone by 30% to 90%. Half of the
    deadlines are shorter than a frame. For throughput, a third of the cases of one model limit
    the latency. Each of several models must get 20% to 60% of an even share of the GPU alone.
    """
    rng = random.Random(case.seed)
    on_gpu = Choice("gpu", "int8")
    gpu_ms = {
        name: one.truth(one.space.automatic_plan(on_gpu)).latency_ms for name, one in boards.items()
    }
    if case.objective == "throughput" and len(boards) > 1:
        return [
            ScenarioModel(name=name, fps=rng.uniform(0.2, 0.6) * 1000 / (ms * len(boards)))
            for name, ms in gpu_ms.items()
        ]
    if case.objective == "throughput":
        factor = rng.uniform(2, 6) if rng.random() < 1 / 3 else None
        return [
            ScenarioModel(name=name, fps=None, deadline_ms=factor and factor * ms)
            for name, ms in gpu_ms.items()
        ]
    ratios = {name: rng.choice((1, 2, 4)) for name in boards}
    unit_fps = 1000 * rng.uniform(0.3, 0.9) / sum(ratios[name] * ms for name, ms in gpu_ms.items())
    models = []
    for name, ratio in ratios.items():
        share = rng.uniform(0.6, 1) if rng.random() < 0.5 else 1
        models.append(
            ScenarioModel(
                name=name, fps=ratio * unit_fps, deadline_ms=share * 1000 / (ratio * unit_fps)
            )
        )
    return models


def score_of(case: Case) -> Score:
    boards, fronts, cuts = {}, {}, {}
    for file in case.files:
        boards[file.stem], fronts[file.stem], cuts[file.stem] = _model(case.board, file)
    scenario = scenario_of(next(iter(boards.values())), case.objective, *_models(case, boards))
    lab = DeploymentLab(scenario, boards, case.seed)
    best, baselines = lab.search(), baseline_deployments(scenario, lab.engines)
    if scenario.is_paced or len(boards) == 1:
        rivals = {
            "exhaustive search": least_cost(scenario, fronts),
            "one cut": least_cost(scenario, cuts),
        }
    else:
        starts = list(map(lab.with_true_times, baselines.values()))
        ours = [lab.with_true_times(best)] if best else []
        rivals = {
            "local search": least_local_cost(scenario, fronts, [*starts, *ours]),
            "one cut": least_local_cost(scenario, cuts, starts),
        }
    rivals |= {name: lab.true_cost(slots) for name, slots in baselines.items()}
    builds = max(len(one.trials) for one in lab.labs.values())
    return Score(case, lab.true_cost(best), rivals, builds, len(lab.runs), lab.proposal_s)
