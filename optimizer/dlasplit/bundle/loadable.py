"""Having a study's board build a trial's plan as a standalone DLA loadable."""

import logging
from dataclasses import replace
from pathlib import Path

from dlasplit.pool.answers import checked_outcome
from dlasplit.pool.pool import open_pool
from dlasplit.selection.snapshot import Snapshot
from dlasplit.setup.identify import raise_if_unreachable
from dlasplit.study.trials import TrialView
from dlasplit_spaces.errors import DlasplitError, RunError
from dlasplit_workers.board import ENGINE_FILE, LOADABLE_FILE, Failure, Job

_log = logging.getLogger(__name__)


def build_loadable(study: Snapshot, trial: TrialView, folder: Path) -> Path | None:
    """Return the loadable's file in `folder`, or `None` if no board can be asked for it."""
    settings = study.settings
    if not settings.probe.builds_loadables:
        return None
    workload = replace(study.variant_of(trial.plan).workload, samples=None, exposed=())
    engine = study.folder.trial(trial.number).absolute() / ENGINE_FILE
    job = Job(
        workload=workload,
        plan=trial.plan,
        folder=folder,
        engine=engine if engine.exists() else None,
        loadable=True,
    )
    boards, identity = settings.board_settings, settings.probe.identity
    _log.info("Building the loadable on %s.", identity)
    try:
        raise_if_unreachable(boards, None)
        with open_pool(boards, None, workload, identity=identity) as (pool, _):
            board, *_others = pool.take_new_boards().values()
            outcome = checked_outcome(board.measure(job), job)
    except DlasplitError as error:
        _log.warning("The bundle has no loadable, since its board did not answer. %s", error)
        return None
    if isinstance(outcome, Failure):
        raise RunError(
            f"The plan builds as an engine, but not as a loadable. {outcome.message} Export it "
            "--for python, and see the whole log with `python3 build_engine.py --loadable`."
        )
    return folder / LOADABLE_FILE
