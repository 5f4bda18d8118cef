"""Creating a scenario's study or opening one, and handing it to the loop."""

import logging
from dataclasses import replace
from pathlib import Path

from dlasplit.deployment.loop import DeploymentTuner
from dlasplit.deployment.members import FixedModel
from dlasplit.deployment.scenario_file import ModelRequest, scenario_request
from dlasplit.deployment.snapshot import ScenarioSnapshot
from dlasplit.long_steps import long_steps_reported
from dlasplit.options import SearchOptions
from dlasplit.pool.pool import open_pool, open_source
from dlasplit.results import Summary
from dlasplit.setup.identify import identify
from dlasplit.study.folder import StudyFolder
from dlasplit.study.joint_runs import open_joint_runs
from dlasplit.study.scenario import DeploymentObjective, Scenario, ScenarioFolder, ScenarioModel
from dlasplit.study.server import new_server
from dlasplit.study.settings import Baselines, BoardSettings, Budget
from dlasplit.study.status import StatusFile, logged_to
from dlasplit.tuner.session import new_tuner
from dlasplit_spaces.errors import InputError
from dlasplit_workers.board import Board, Probe
from dlasplit_workers.sources import HeldBoards
from dlasplit_workers.trt.power import UNREADABLE_REMEDY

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
        scenario = replace(folder.read_scenario(), board_settings=boards)
        if budget != Budget():
            time_s = budget.time_s and store.read_state().spent_s + budget.time_s
            scenario = replace(scenario, budget=replace(budget, time_s=time_s))
        held, status = HeldBoards(source), StatusFile(folder.path)
        study = replace(ScenarioSnapshot.of(folder.path), scenario=scenario)
        workload = study.members[scenario.models[0].name].workload
        with open_pool(boards, held, workload, status, scenario.probe.identity) as (_, probe):
            _check_board(probe, scenario.objective)
        folder.write_scenario(scenario)
        return DeploymentTuner(study, store, held, status).run(baselines)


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
    """Create a model's own study or copy its bundle, and return the model with its batch size."""
    name, source = request.model.name, request.source
    if isinstance(source, Path):
        fixed = FixedModel.copied(name, source, folder.of_model(name))
        fixed.check_board(probe.identity)
        graph = fixed.workload.graph
    else:
        own = StudyFolder(folder.of_model(name))
        _log.info("Preparing %s.", name)
        try:
            # In a cluster of several kinds of board, every model must get the same kind.
            with new_tuner(own, replace(source, module=str(probe.identity)), status, held):
                graph = own.read_space().graph
        except InputError as error:
            raise InputError(f"In {name}: {error}") from error
    return replace(request.model, batch=graph.batch)
