"""Plans that are tried again after a timeout or a lost board, and those that are not."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import dlasplit
from dlasplit import Goal, RunError
from dlasplit.boards import Failure
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import MAX_BUILD_S, Budget
from dlasplit.tuner.session import update_settings
from dlasplit_spaces.errors import Outage
from tests.support.boards import Scripted

OPTIONS = {
    "timing_only": True,
    "sampler": "random",
    "space": "placement",
    "goal": Goal(min_dla_share=0),
}


def is_baseline(job, name):
    return job.plan.automatic and str(job.plan.layers["/stem/Conv"]) == name


def raising(error, when):
    def override(job, _):
        if when(job):
            raise error

    return Scripted(override)


def test_only_the_default_timeout_gives_way_to_progress(model, study):
    board = Scripted()
    dlasplit.search(model, study, board=board, trials=1, **OPTIONS)
    dlasplit.resume(study, board=board, trials=2)
    update_settings(
        StudyFolder(study), Budget(trials=3), build_timeout_s=1800
    )  # as the service does
    dlasplit.resume(study, board=board)
    limits = [(job.workload.build_timeout_s, job.workload.max_build_s) for job in board.built]
    assert limits == [(1800, MAX_BUILD_S), (1800, MAX_BUILD_S), (1800, None)]


def test_a_baseline_that_timed_out_is_built_again_once_for_each_longer_timeout(model, study):
    def slow_on_the_dla(job, _):
        is_late = is_baseline(job, "dla:int8") and job.workload.build_timeout_s < 300
        return is_late and Failure("timed-out", "Slow.")

    board = Scripted(slow_on_the_dla)
    dlasplit.search(model, study, board=board, trials=4, build_timeout_s=100, **OPTIONS)
    for timeout_s, builds in [(None, 4), (200, 5), (200, 5), (300, 6)]:
        summary = dlasplit.resume(study, board=board, build_timeout_s=timeout_s)
        assert len(board.built) == builds
        assert ("fallback-int8" in summary.baselines) == (builds == 6)


@pytest.mark.parametrize(("baseline", "trial"), [("gpu:int8", 0), ("dla:int8", 1)])
def test_the_third_loss_of_the_only_board_abandons_its_plan(model, study, baseline, trial):
    board = raising(SystemExit(1), lambda job: is_baseline(job, baseline))
    with pytest.raises(RunError, match=r"Lost the board.*sys\.exit\(1\)"):
        dlasplit.search(model, study, board=board, trials=3, **OPTIONS)
    with pytest.raises(RunError, match="Lost the board"):
        dlasplit.resume(study, board=board)
    summary = dlasplit.resume(study, board=board)
    assert [(failure.trial, failure.kind) for failure in summary.failures] == [(trial, "crashed")]
    assert summary.trials.complete == 2


def test_a_finalist_that_fells_its_board_when_timed_again_is_out(model, study):
    def override(job, _):
        if job.folder == study / "trials/0000/again":
            losses.append(job)
            raise ConnectionError

    losses, board = [], Scripted(override)
    with pytest.raises(RunError):
        dlasplit.search(model, study, board=board, trials=3, **OPTIONS)
    with pytest.raises(RunError):
        dlasplit.resume(study, board=board)
    assert dlasplit.resume(study, board=board).best.trial != 0 and len(losses) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "when"),
    [
        (ConnectionError(), lambda job: not job.engine),
        (KeyboardInterrupt(), lambda job: is_baseline(job, "dla:int8")),
        (Outage("Its disk is full."), lambda job: is_baseline(job, "dla:int8")),
    ],
)
def test_a_stop_or_a_fault_of_the_board_counts_against_no_plan(model, study, error, when):
    dlasplit.search(model, study, board=Scripted(), trials=1, **OPTIONS)
    for _ in range(4):
        with pytest.raises((RunError, KeyboardInterrupt)):
            dlasplit.resume(study, board=raising(error, when), trials=2)
    trials = dlasplit.resume(study, board=Scripted()).trials
    assert (trials.complete, trials.failed) == (2, 0)


# One interpreter forks a driver for each signal, which spares the imports.
DRIVERS = """
import os, sys, time
import dlasplit, dlasplit.tuner.session
from tests.support.boards import Scripted, number_of

for number in map(int, sys.argv[2:]):
    def override(job, _):
        if number_of(job) == 1:
            os.kill(os.getpid(), number)
            time.sleep(60)

    if not (pid := os.fork()):
        dlasplit.resume(sys.argv[1], board=Scripted(override), trials=3)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""


@pytest.mark.slow
def test_a_plan_that_kills_the_driver_three_times_is_abandoned(model, study):
    dlasplit.search(model, study, board=Scripted(), trials=1, **OPTIONS)
    blows = [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL, signal.SIGKILL]
    ran = subprocess.run(
        [sys.executable, "-c", DRIVERS, study, *(str(int(blow)) for blow in blows)],
        cwd=Path(__file__).parents[2],
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
        capture_output=True,
        text=True,
    )
    # Had the two requests to end been counted, the last two drivers would not have met the plan.
    assert list(map(int, ran.stdout.split())) == [-blow for blow in blows], ran.stderr
    summary = dlasplit.resume(study, board=Scripted())
    assert [(failure.trial, failure.kind) for failure in summary.failures] == [(1, "crashed")]
    assert summary.trials.complete == 2 and not list(study.glob("running-*"))
