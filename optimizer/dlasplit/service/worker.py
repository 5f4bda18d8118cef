"""Runs one search in a process of its own: `python -m dlasplit.service.worker ROOT NAME`.

It outlives the service. If it ends without a verdict, the service starts it again.
"""

import logging
import os
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from dlasplit.api import studies
from dlasplit.results import NoPlanError, Summary
from dlasplit.service.job_store import STARTS_AGAIN, STOPPED, TRIES_AGAIN, JobExit, JobFolder
from dlasplit.study.status import STOP_FILE, timed_file
from dlasplit_spaces.errors import DlasplitError, InputError, Outage
from dlasplit_spaces.space.definition import PRESETS

CLUSTER_VARIABLE = "DLASPLIT_JOB_CLUSTER"
STORAGE_VARIABLE = "DLASPLIT_JOB_STORAGE"

_log = logging.getLogger("dlasplit.job")

_GRACE_S = 15


def _search(job: JobFolder) -> Summary:
    cluster, study = os.environ.get(CLUSTER_VARIABLE) or None, job.study
    if study.is_founded():
        where = study.read_settings().where
        return studies.resume(study.path, board=where.board, boards=where.boards, cluster=cluster)
    asked = job.order().request
    as_they_are = asked.model_dump(
        exclude={"name", "upload", "model", "space", "calib", "goal", "start_from", "beside"},
        exclude_none=True,
    )
    return studies.search(
        job.given / asked.model,
        study.path,
        space=asked.space if asked.space in PRESETS else job.given / asked.space,
        calib=[job.given / path for path in asked.calib],
        beside=asked.beside and job.given / asked.beside,
        goal=asked.goal.goal(),
        start_from=asked.start_from and JobFolder(job.root, asked.start_from).study.path,
        cluster=cluster,
        storage=os.environ.get(STORAGE_VARIABLE),
        **as_they_are,
    )


def _verdict(job: JobFolder) -> JobExit | None:
    try:
        ended = _search(job).ended
        return JobExit(0, ended.message if ended else "")
    except Outage as error:
        _log.warning("%s %s", error, TRIES_AGAIN)
        return None
    except DlasplitError as error:
        status = 3 if isinstance(error, NoPlanError) else 2 if isinstance(error, InputError) else 1
        return JobExit(status, str(error).replace(f"{job.given}/", ""))
    except KeyboardInterrupt:
        return JobExit(STOPPED, "Stopped.")
    except Exception as error:
        _log.exception("This is a fault of dlasplit's own.")
        return JobExit(1, f"dlasplit failed with {error!r}. The log has the traceback.")


def _stop_when_told(job: JobFolder) -> None:
    while not job.verdict() and not (job.study.path / STOP_FILE).exists():
        time.sleep(0.25)
    job.conclude(JobExit(STOPPED, "Stopped."))
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(_GRACE_S)
    os._exit(STOPPED)


def main() -> None:
    """SIGTERM, as at a shutdown, ends it at once and without a verdict."""
    job = JobFolder(Path(sys.argv[1]), sys.argv[2])
    logging.getLogger("dlasplit").addHandler(timed_file(job.log))
    logging.getLogger("dlasplit").setLevel(logging.DEBUG)  # debug records name the long steps
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if job.log.exists():
        _log.info(STARTS_AGAIN)
    threading.Thread(target=_stop_when_told, args=(job,), daemon=True).start()
    verdict = _verdict(job)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if job.study.is_founded():
        shutil.rmtree(job.given, ignore_errors=True)
    with suppress(OSError):
        if verdict:
            job.conclude(verdict)
    os._exit(verdict.exit_status if verdict else 1)  # Ray's farewell hangs if its head is gone


if __name__ == "__main__":
    main()
