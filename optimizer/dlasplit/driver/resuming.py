"""Taking up a study where its last driver left it."""

import logging
from dataclasses import replace

from dlasplit.disk import sha256
from dlasplit.driver.loop import Driver
from dlasplit.driver.muster import muster
from dlasplit.results import Summary
from dlasplit.study.database import open_study
from dlasplit.study.examiner import Examiner
from dlasplit.study.folder import StudyFolder
from dlasplit.study.history import read_notes
from dlasplit.study.settings import Budget, Where
from dlasplit_spaces.errors import InputError
from dlasplit_workers.board import Board

_log = logging.getLogger(__name__)


def take_up(folder: StudyFolder, where: Where, more: Budget, own: Board | None) -> Summary:
    """Run on `where`. If `more` sets a limit it replaces the budget, its time counted from now."""
    with folder.driving(), open_study(folder.database) as study:
        settings, space = replace(folder.read_settings(), where=where), folder.read_space()
        if more.trials and more.trials < (had := len(study.get_trials(deepcopy=False))):
            _log.warning(
                "--trials is the study's total, and it has %d already. For %d more, give %d.",
                had,
                more.trials,
                had + more.trials,
            )
            more = replace(more, trials=had)
        if more != Budget():
            time_s = more.time_s and read_notes(study).spent_s + more.time_s
            settings = replace(settings, budget=replace(more, time_s=time_s))
        if not folder.model.is_file() or sha256(folder.model) != settings.model_sha256:
            raise InputError(
                f"{folder.model} is not the model that this study measured. "
                "Restore it from a copy, or start a new study."
            )
        Examiner(folder.path, settings, space.graph).check()
        workload = folder.workload(settings, space)
        with muster(where, own, workload, settings.probe.identity) as (boards, _):
            folder.write_settings(settings)
            return Driver(folder, settings, space, study, workload, boards).run()
