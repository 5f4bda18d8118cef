"""Taking up a study where its last driver left it."""

import logging
from dataclasses import replace
from typing import Any

import optuna

from dlasplit.long_steps import long_steps_reported
from dlasplit.pool.opening import open_pool
from dlasplit.results import Summary
from dlasplit.setup.prepare import SearchContext
from dlasplit.study.accuracy import AccuracyChecker
from dlasplit.study.database import open_study
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import BoardSettings, Budget, Settings
from dlasplit.study.status import StatusFile, logged_to
from dlasplit.study.trials import read_state
from dlasplit.tuner.loop import Tuner
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError
from dlasplit_workers.board import Board

_log = logging.getLogger(__name__)


def resume_study(
    folder: StudyFolder, where: BoardSettings, more: Budget, own: Board | None
) -> Summary:
    """Run on `where`. If `more` sets a limit it replaces the budget, its time counted from now."""
    with (
        folder.driving(),
        logged_to(folder.path),
        long_steps_reported("Opening the study and its boards"),
        open_study(folder) as study,
    ):
        settings, space = replace(folder.read_settings(), where=where), folder.read_space()
        settings = _with_budget(settings, study, more)
        workloads = [folder.workload(settings, variant) for variant in space.variants]
        for one in (*workloads, *([folder.beside_workload(settings)] if settings.beside else ())):
            if not one.model.is_file() or sha256(one.model) != one.model_sha256:
                raise InputError(
                    f"{one.model} is not the model that this study measured. "
                    "Restore it from a copy, or start a new study."
                )
        AccuracyChecker(folder.path, settings, space.graph).check()
        live, identity = StatusFile(folder.path), settings.probe.identity
        with open_pool(where, own, workloads[0], live, identity) as (pool, _):
            folder.write_settings(settings)
            return Tuner(folder, study, SearchContext(workloads, pool, space, settings)).run()


def update_settings(
    folder: StudyFolder, more: Budget, build_timeout_s: float | None = None, **changes: Any
) -> None:
    """Store what `resume_study` would be given, so that later runs need no arguments."""
    with folder.driving(), open_study(folder) as study:
        settings = folder.read_settings()
        where = replace(settings.where, **changes).with_build_timeout(build_timeout_s)
        settings = replace(settings, where=where)
        folder.write_settings(_with_budget(settings, study, more))


def _with_budget(settings: Settings, study: optuna.Study, more: Budget) -> Settings:
    if more.trials and more.trials < (had := len(study.get_trials(deepcopy=False))):
        _log.warning(
            "--trials is the study's total, and it has %d already. For %d more, give %d.",
            had,
            more.trials,
            had + more.trials,
        )
        more = replace(more, trials=had)
    if more != Budget():
        time_s = more.time_s and read_state(study).spent_s + more.time_s
        settings = replace(settings, budget=replace(more, time_s=time_s))
    return settings
