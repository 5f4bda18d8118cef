"""Building one plan of the user's into a study that is not running, as `dlasplit measure` does."""

import logging
from dataclasses import replace

from dlasplit.long_steps import long_steps_reported
from dlasplit.plans.fitting import initial_trial_of
from dlasplit.plans.records import GivenPlan
from dlasplit.pool.pool import GivenBoards
from dlasplit.results import Result
from dlasplit.selection.result import result_of
from dlasplit.selection.snapshot import Snapshot
from dlasplit.setup.identify import raise_if_unreachable
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import BoardSettings, Budget
from dlasplit.tuner.session import reopened_tuner
from dlasplit_spaces.errors import RunError
from dlasplit_workers.board import LOG_FILE

_log = logging.getLogger(__name__)


def measure_plan(
    folder: StudyFolder, given: GivenPlan, boards: BoardSettings, own_board: GivenBoards
) -> Result:
    """Return the result of a given plan, which is built unless the study has measured it.

    `boards` hold for this call alone.
    """
    study = Snapshot.of(folder)
    initial = initial_trial_of(
        given, study.space, is_exact=True, typing=study.settings.probe.typing
    )
    # Several points can give one plan, as where an I/O format fits no tensor.
    plan = None if initial.baseline else study.space.plan(initial.params)
    same = (one for one in study.trials if one.is_of(initial) or one.plan == plan)
    trial = next((one for one in same if one.figures), None)
    if trial:
        _log.info("The study has measured this plan already, as trial %d.", trial.number)
        return result_of(trial, study.settings)
    raise_if_unreachable(boards, own_board)
    stored = study.settings.board_settings
    with (
        long_steps_reported("Opening the study and its boards"),
        reopened_tuner(folder, boards, Budget(), own_board) as tuner,
    ):
        folder.write_settings(replace(folder.read_settings(), board_settings=stored))
        trial = tuner.measure(initial)
    if failure := trial.failure:
        raise RunError(
            f"The plan failed, as trial {trial.number}. {failure.message} "
            f"Its log is {folder.trial(trial.number) / LOG_FILE}."
        )
    return result_of(trial, study.settings)
