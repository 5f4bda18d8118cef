import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dlasplit_spaces.errors import RunError
from dlasplit_workers.board import Measurement
from dlasplit_workers.locks import between_timings, board_lock
from dlasplit_workers.machine import system


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("crash", "crashed", "The build crashed: it got signal 11"),
        ("killed", "out-of-memory", "Free some memory"),
        ("oom", "out-of-memory", "OutOfMemory"),
        ("build-error", "build-failed", "for node /block1/Conv_1.). No GPU kernel fits"),
        ("run-crash", "crashed", "The run crashed"),
        ("run-oom", "out-of-memory", "CUDA_ERROR_OUT_OF_MEMORY"),
        ("run-error", "run-failed", "launch failure"),
    ],
)
@pytest.mark.slow
def test_a_bad_ending_is_a_named_failure_with_its_log(bench, fault, kind, words):
    bench.use(fault=fault)
    failure = bench.measure()
    assert failure.kind == kind
    assert words in failure.message
    assert ("lower the workspace limit" in failure.message) == (kind == "out-of-memory")
    assert failure.nodes == (("/block1/Conv_1",) if fault == "build-error" else ())
    assert "Original: " in bench.log


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "step"), [("hang", "build"), ("run-hang", "run")])
def test_a_hang_is_cut_off(bench, fault, step):
    bench.use(fault=fault)
    failure = bench.measure(build_timeout_s=3)
    assert failure.kind == "timed-out"
    assert failure.message.startswith(f"The {step} was stopped after 3 s")
    assert not any(alive(entry["pid"]) for entry in bench.builds + bench.loads)


@pytest.mark.slow
def test_a_build_that_makes_progress_outlasts_the_default_timeout(bench):
    bench.use(fault="tuning:5")
    job = bench.job(build_timeout_s=4, max_build_s=60)
    assert isinstance(bench.board.measure(job), Measurement)
    assert "Tactic: 0x00000000000003e8 Time" not in (job.folder / "build.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "timeout_s", "max_s", "words"),
    [
        ("hang", 1, 600, "no progress for 1 s"),
        ("tuning:600", 600, 1, "after 1 s, although TensorRT was still working"),
        ("tuning:600", 2, None, "stopped after 2 s. Raise --build-timeout"),
    ],
)
def test_a_build_that_never_ends_is_stopped(bench, fault, timeout_s, max_s, words):
    bench.use(fault=fault)
    failure = bench.measure(build_timeout_s=timeout_s, max_build_s=max_s)
    assert failure.kind == "timed-out"
    assert words in failure.message


@pytest.mark.parametrize(("fault", "words"), [("lose-gpu", "No GPU"), ("terminated", "outside")])
def test_a_fault_of_the_board_is_not_blamed_on_the_plan(bench, fault, words):
    bench.use(fault=fault)
    with pytest.raises(RunError, match=words):
        bench.measure()


def test_a_full_disk_is_not_blamed_on_the_plan(bench, monkeypatch):
    job = bench.job()
    (job.folder / "model.engine").symlink_to("/dev/full")
    with pytest.raises(RunError, match="No space left"):
        bench.board.measure(job)
    bench.use(fault="crash")
    full = shutil.disk_usage(bench.folder)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: full)
    with pytest.raises(RunError, match="is full"):
        bench.measure()


def test_a_change_of_power_mode_stops_the_board(bench, monkeypatch):
    bench.board.probe(bench.workload)
    monkeypatch.setattr(system, "power_mode", lambda: "MODE_15W")
    with pytest.raises(RunError, match=r"is now .*MODE_15W.*nvpmodel"):
        bench.measure()


def test_closing_cuts_a_build_short_though_ctrl_c_does_not(bench, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    bench.use(fault="hang")
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(bench.measure)
        try:
            wait_until(lambda: bench.builds)
            os.kill(bench.builds[0]["pid"], signal.SIGINT)
            time.sleep(0.3)
            assert alive(bench.builds[0]["pid"])
        finally:
            bench.board.close()
        with pytest.raises(RunError, match="closed"):
            outcome.result(timeout=10)
    assert not alive(bench.builds[0]["pid"])
    assert bench.builds[0]["threads"] is None


PARENT = """
import os, pathlib, pickle, sys
from dlasplit_workers.trt.board import TensorRTBoard
os.nice(15)
pathlib.Path("/proc/self/oom_score_adj").write_text("1000")
TensorRTBoard().measure(pickle.load(sys.stdin.buffer))
"""


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_build_sheds_rays_priority_and_dies_with_its_parent(bench, wrapped):
    wrapper = bench.folder / "wrapper"
    wrapper.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    wrapper.chmod(0o755)
    bench.use(fault="hang", python=wrapper if wrapped else None)
    bench.last = bench.job()
    with subprocess.Popen([sys.executable, "-c", PARENT], stdin=subprocess.PIPE) as parent:
        try:
            parent.stdin.write(pickle.dumps(bench.last))
            parent.stdin.close()
            wait_until(lambda: bench.builds)
            pid = bench.builds[0]["pid"]
            assert os.getpriority(os.PRIO_PROCESS, pid) == 0 or "only root can undo" in bench.log
            if int(Path("/proc/self/oom_score_adj").read_text()) <= 0:
                assert Path(f"/proc/{pid}/oom_score_adj").read_text() == "0\n"
        finally:
            parent.kill()
    wait_until(lambda: not alive(pid))


@pytest.mark.slow
def test_a_build_waits_for_the_board_and_a_timing_for_the_drivers(bench):
    with ThreadPoolExecutor() as pool:
        with between_timings():
            with board_lock():
                outcome = pool.submit(bench.measure)
                time.sleep(1)
                assert not bench.builds
            wait_until(lambda: (bench.last.folder / "timing.cache").exists())
            time.sleep(1)
            assert not bench.loads
        assert isinstance(outcome.result(timeout=30), Measurement)
