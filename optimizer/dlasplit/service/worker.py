"""The process that runs one job: `python -m dlasplit.service.worker ROOT NAME`.

It outlives the service. If it ends without recording an exit, the service starts it again.
"""

import json
import logging
import os
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dlasplit.api import studies
from dlasplit.options import is_scenario
from dlasplit.results import Summary
from dlasplit.scenario_file import read_scenario_file
from dlasplit.service.job_store import STOPPED, JobExit, JobFolder, JobOutage
from dlasplit.statuses import EXIT_DONE, EXIT_FAILED, EXIT_STOPPED, exit_status_of
from dlasplit.study.scenario import settings_in
from dlasplit.study.status import STOP_FILE, timestamped_file_handler
from dlasplit_spaces.errors import DlasplitError, Outage
from dlasplit_workers.ssh.address import is_ssh

CLUSTER_VARIABLE = "DLASPLIT_JOB_CLUSTER"
STORAGE_VARIABLE = "DLASPLIT_JOB_STORAGE"
PLUGINS_VARIABLE = "DLASPLIT_JOB_PLUGINS"

_log = logging.getLogger("dlasplit.job")

_STOP_GRACE_S = 15
"""How long a search may take to close its boards before its process is ended."""

_PASSING_LOGGERS = (_log.name, "dlasplit.pool.pool", "dlasplit.pool.scheduler")
"""These warn of outages and of lost boards, which leave no mark on a study's results."""


class _OutageClearer(logging.Handler):
    """A log handler that removes a job's recorded outage when the search next reports anything.

    Until then the job stays in the state `waiting`, so that it does not flicker at each retry.
    """

    def __init__(self, job: JobFolder) -> None:
        super().__init__(logging.INFO)
        self._job = job

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            self._job.clear_outage()


class _WarningKeeper(logging.Handler):
    """A log handler that keeps the warnings that bear on a study's results, for its page.

    A record of another logger can say that its trouble passes with the attribute `is_passing`.
    """

    def __init__(self, job: JobFolder) -> None:
        super().__init__(logging.WARNING)
        self._job = job

    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "is_passing", record.name in _PASSING_LOGGERS):
            line = " ".join(record.getMessage().replace(f"{self._job.uploaded}/", "").split())
            with suppress(OSError), self._job.warnings.open("ab") as file:
                file.write(f"{line}\n".encode(errors="replace"))


def _search(job: JobFolder) -> Summary:
    """Start the job's search, or resume it if its study exists."""
    request, study = job.read_spec().request, job.study
    cluster = None if is_ssh(request.board) else os.environ.get(CLUSTER_VARIABLE) or None
    if study.is_created():
        stored = settings_in(study.path).board_settings
        return studies.resume(study.path, board=stored.board, boards=stored.boards, cluster=cluster)
    options = replace(
        request.options(job.uploaded),
        start_from=request.start_from and JobFolder(job.root, request.start_from).study.path,
        cluster=cluster,
        storage=os.environ.get(STORAGE_VARIABLE),
        plugins=json.loads(os.environ.get(PLUGINS_VARIABLE, "[]")),
    )
    return studies.run_search(study.path, options)


def _conclusion(summary: Summary) -> str:
    """Say why a search ended, and give the verdict on its best plan."""
    sentences = [summary.ended.message] if summary.ended else []
    if summary.best and summary.trade:
        sentences += [f"The best plan is trial {summary.best.trial}.", summary.trade.message]
    if summary.deployment and summary.deployment_verdict:
        best = f"The best deployment is joint run {summary.deployment.trial}."
        sentences += [best, summary.deployment_verdict]
    return " ".join(sentences)


def run_job(job: JobFolder) -> JobExit | None:
    """Run a job's search and return how it ended, or `None` if it is to be tried again."""
    handlers = _OutageClearer(job), _WarningKeeper(job)
    for handler in handlers:
        logging.getLogger("dlasplit").addHandler(handler)
    try:
        return JobExit(EXIT_DONE, _conclusion(_search(job)))
    except Outage as error:
        outage = JobOutage(f"{error} The service tries again by itself.")
    except DlasplitError as error:
        return JobExit(exit_status_of(error), str(error).replace(f"{job.uploaded}/", ""))
    except KeyboardInterrupt:
        return STOPPED
    except Exception as error:
        _log.exception("This is a fault of dlasplit's own.")
        return JobExit(EXIT_FAILED, f"dlasplit failed with {error!r}. The log has the traceback.")
    finally:
        for handler in handlers:
            logging.getLogger("dlasplit").removeHandler(handler)
    _log.warning("%s", outage.message)
    with suppress(OSError):  # the outage may be a full disk
        job.record_outage(outage)
    return None


def _stop_when_told(job: JobFolder) -> None:
    """Wait for a stop from the service or from `dlasplit stop`, then interrupt the search."""
    while not job.read_exit() and not (job.study.path / STOP_FILE).exists():
        time.sleep(0.25)
    job.record_exit(STOPPED)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(_STOP_GRACE_S)
    os._exit(EXIT_STOPPED)


def _has_validation_set(job: JobFolder) -> bool:
    request = job.read_spec().request
    if not is_scenario(request.model) or not (path := job.uploaded / request.model).exists():
        return request.has_validation_set
    return any(entry.validation_set for entry in read_scenario_file(path).models)


def main() -> None:
    """Run the job that the command line names.

    SIGTERM, as at a shutdown, ends the worker at once and records no exit.
    """
    job = JobFolder(Path(sys.argv[1]), sys.argv[2])
    logging.getLogger("dlasplit").addHandler(timestamped_file_handler(job.log))
    logging.getLogger("dlasplit").setLevel(logging.DEBUG)  # debug records name the long steps
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if job.log.exists():
        _log.info("The search starts again.")
    threading.Thread(target=_stop_when_told, args=(job,), daemon=True).start()
    job_exit = run_job(job)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A study has its own copy of all that was uploaded, except a validation set.
    if job.study.is_created() and not _has_validation_set(job):
        shutil.rmtree(job.uploaded, ignore_errors=True)
    with suppress(OSError):
        if job_exit:
            job.record_exit(job_exit)
    job.log_exit()
    # A normal exit would run Ray's shutdown, which hangs if the head is gone.
    os._exit(job_exit.exit_status if job_exit else EXIT_FAILED)


if __name__ == "__main__":
    main()
