"""Creating a scenario's study or opening one, and handing it to the loop."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from dlasplit.deployment.loop import DeploymentTuner
from dlasplit.deployment.members import FixedModel
from dlasplit.deployment.request import ModelRequest, scenario_request
from dlasplit.deployment.snapshot import ScenarioSnapshot
from dlasplit.long_steps import long_steps_reported
from dlasplit.options import SearchOptions
from dlasplit.pool.pool import open_pool, open_source
from dlasplit.results import Summary
from dlasplit.setup.identify import identify
from dlasplit.study.folder import StudyFolder
from dlasplit.study.joint_runs import JointRunStore, open_joint_runs
from dlasplit.study.scenario import DeploymentObjective, Scenario, ScenarioFolder, ScenarioModel
from dlasplit.study.server import new_server
from dlasplit.study.settings import Baselines, BoardSettings, Budget
from dlasplit.study.status import StatusFile, logged_to
from dlasplit.tuner.session import new_tuner, update_settings
from dlasplit_spaces.errors import InputError
from dlasplit_workers.board import Board, Probe
from dlasplit_workers.machine.power import UNREADABLE_REMEDY
from dlasplit_workers.sources import HeldBoards

_log = logging.getLogger(__name__)


def create_scenario_study(path: Path, options: SearchOptions) -> Summary:
    """Create the study of a scenario in an empty folder, and run it.

    Every model is prepared before any is built, so that a fault in the last one wastes no build.
    """
    request, folder, boards = (
        scenario_request(options),
        ScenarioFolder(path),
        options.board_settings,
    )
    with (
        folder.creating(),
        logged_to(folder.path),
        long_steps_reported("Searching"),
        open_source(boards, options.own_board) as source,
    ):
        held, status = HeldBoards(source), StatusFile(folder.path)
        probe = replace(identify(boards, held, status), refusals={})
        _check_board(probe, request.objective)
        scenario = Scenario(
            name=Path(options.model).name,
            models=tuple(_prepared(each, folder, probe, held, status) for each in request.models),
            objective=request.objective,
            arrangement=request.arrangement,
            board_settings=boards,
            budget=options.budget,
            probe=probe,
            seed=options.seed,
            runtime=options.runtime,
        )
        if options.storage:
            folder.write_storage(new_server(options.storage, folder.path.absolute().name))
        with open_joint_runs(folder, create=True) as store:
            folder.write_scenario(scenario)
            return DeploymentTuner(ScenarioSnapshot.of(path), store, held, status).run()


def resume_scenario_study(
    folder: ScenarioFolder,
    boards: BoardSettings,
    budget: Budget,
    own_board: Board | None,
    baselines: Baselines | None,
) -> Summary:
    """Go on with a scenario's study. The arguments are as for that of one model."""
    with (
        folder.locked(),
        logged_to(folder.path),
        long_steps_reported("Opening the study and its boards"),
        open_joint_runs(folder) as store,
        open_source(boards, own_board) as source,
    ):
        scenario = _with_budget(
            replace(folder.read_scenario(), board_settings=boards), store, budget
        )
        held, status = HeldBoards(source), StatusFile(folder.path)
        study = replace(ScenarioSnapshot.of(folder.path), scenario=scenario)
        workload = next(iter(study.members.values())).workload
        with open_pool(boards, held, workload, status, scenario.probe.identity) as (_, probe):
            _check_board(probe, scenario.objective)
        folder.write_scenario(scenario)
        return DeploymentTuner(study, store, held, status).run(baselines)


def update_scenario(
    folder: ScenarioFolder,
    budget: Budget,
    build_timeout_s: float | None = None,
    baselines: Baselines | None = None,
    **changes: Any,
) -> None:
    """Store a new budget, `baselines` and changes to the boards, as `update_settings` does."""
    with folder.locked(), open_joint_runs(folder) as store:
        scenario = folder.read_scenario()
        boards = replace(scenario.board_settings, **changes).with_build_timeout(build_timeout_s)
        for own in map(StudyFolder, folder.models.iterdir()):
            if baselines and own.is_created():
                update_settings(own, Budget(), baselines=baselines)
        folder.write_scenario(_with_budget(replace(scenario, board_settings=boards), store, budget))


def _with_budget(scenario: Scenario, store: JointRunStore, budget: Budget) -> Scenario:
    """Return the scenario with a new budget, if any, whose time is added to that already spent."""
    if budget == Budget():
        return scenario
    return replace(scenario, budget=budget.after(store.read_state().spent_s))


def _check_board(probe: Probe, objective: DeploymentObjective) -> None:
    if not probe.runs_deployments:
        raise InputError(
            f"{probe.identity} cannot run engines together. Search each model by itself, or have "
            "the board answer a job's `deployment`."
        )
    if objective == "energy" and not probe.reads_power:
        raise InputError(
            f"No power rail of {probe.identity} can be read, so energy cannot be measured. Choose "
            f"another objective or, on a Jetson, grant access. {UNREADABLE_REMEDY}"
        )


def _prepared(
    request: ModelRequest,
    folder: ScenarioFolder,
    probe: Probe,
    held: HeldBoards,
    status: StatusFile,
) -> ScenarioModel:
    """Create a model's studies or copy its bundle, and return the model with its batch sizes."""
    model, source = request
    if isinstance(source, Path):
        fixed = FixedModel.copied(model.name, source, folder.of_model(model.name))
        fixed.check_board(probe.identity)
        return replace(model, batches=(fixed.workload.graph.batch,))
    batches = []
    for batch in model.batches:
        own = StudyFolder(folder.of_model(name := model.member_name(batch)))
        _log.info("Preparing %s.", name)
        # In a cluster of several kinds of board, every model must get the same kind.
        options = replace(request.options_at(batch), module=str(probe.identity))
        try:
            with new_tuner(own, options, status, held):
                batches.append(own.read_space().graph.batch)
        except InputError as error:
            raise InputError(f"In {name}: {error}") from error
    return replace(model, batches=tuple(batches))
