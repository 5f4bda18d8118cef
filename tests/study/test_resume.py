import errno
import json
import resource
import signal
import sqlite3
from dataclasses import replace

import optuna
import pytest

import dlasplit
from dlasplit import InputError, RunError
from tests.support.boards import Scripted, number_of
from tests.support.commands import finish, run, start, wait_for

SLOW = {"DLASPLIT_SIM_BUILD_SECONDS": "0.7"}
OPTIONS = {"timing_only": True, "sampler": "random"}


def searching(model, study, *more):
    flags = ["--board", "sim:agx-orin", "--timing-only", "--sampler", "random"]
    return ["search", model, "--study", study, *flags, *more]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("blow", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)]
)
def test_a_killed_search_loses_no_finished_trial_and_redoes_the_rest(model, study, blow, status):
    process = start(*searching(model, study, "--trials", 9), env=SLOW)
    before = wait_for(study, lambda now: now.trials.complete >= 2 and now.trials.running, process)
    with pytest.raises(InputError, match="Another dlasplit is running"):
        dlasplit.resume(study)
    process.send_signal(blow)
    ran = finish(process)
    assert (ran.status, "Traceback" in ran.err) == (status, False)
    stopped = dlasplit.status(study)
    assert (stopped.trials.running, stopped.ended) == (0, None)

    board = Scripted()
    after = dlasplit.resume(study, board=board)

    # A trial whose result was stored just before the signal is finished without a second build.
    first = stopped.trials.complete
    assert [number_of(job) for job in board.built] in ([*range(first, 9)], [*range(first + 1, 9)])
    assert (after.trials.complete, after.trials.failed, after.trials.interrupted) == (9, 0, 0)
    assert after.baselines["gpu-int8"] == before.baselines["gpu-int8"]


class PowerCut(BaseException):
    pass


@pytest.mark.slow
def test_a_power_cut_before_any_write_to_the_database_costs_one_build_at_most(
    model, tmp_path, monkeypatch
):
    writes_left = None

    def guarded(write):
        def guard(*args, **kwargs):
            nonlocal writes_left
            if writes_left is not None and (writes_left := writes_left - 1) < 0:
                raise PowerCut
            return write(*args, **kwargs)

        return guard

    storage = optuna.storages.RDBStorage
    for name in ("_create_new_trial", *(name for name in dir(storage) if name.startswith("set_"))):
        monkeypatch.setattr(storage, name, guarded(getattr(storage, name)))
    reference = Scripted()
    dlasplit.search(model, tmp_path / "whole", board=reference, trials=6, **OPTIONS)

    # Each run is allowed one write more than the last that got nowhere.
    board, study, allowed = Scripted(), tmp_path / "cut", 0
    with pytest.raises(dlasplit.NoPlanError):
        dlasplit.search(model, study, board=board, trials=1, **OPTIONS)
    while not (stood := dlasplit.status(study)).best or not stood.ended:
        builds, writes_left = len(board.built), allowed
        try:
            dlasplit.resume(study, board=board, trials=6)
        except PowerCut:
            writes_left = None
            gained = dlasplit.status(study).trials.complete - stood.trials.complete
            assert len(board.built) - builds - gained <= 1
            allowed = 0 if gained else allowed + 1
    plans = {number_of(job): job.plan for job in board.built}
    assert list(plans.values()) == [job.plan for job in reference.built]


def test_a_lost_board_is_not_learned_as_a_bad_plan(model, study):
    def override(job, _):
        if number_of(job) == 4:
            raise ConnectionError("cable")

    first, second = Scripted(override), Scripted()
    with pytest.raises(RunError, match=r"Lost the board.*cable.*dlasplit resume"):
        dlasplit.search(model, study, board=first, trials=6, **OPTIONS)
    assert dlasplit.resume(study, board=second).trials.failed == 0
    assert second.built[0].plan == first.built[4].plan


def test_a_full_disk_is_said_and_damages_nothing(model, study):
    def override(job, _):
        if number_of(job) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(RunError, match=r"is full\. Free some space, then resume"):
        dlasplit.search(model, study, board=Scripted(override), trials=5, **OPTIONS)
    assert dlasplit.resume(study, board=Scripted()).trials.complete == 5


@pytest.mark.slow
def test_a_database_that_cannot_grow_is_said_and_stays_whole(model, study):
    dlasplit.search(model, study, board="sim:agx-orin", trials=2, **OPTIONS)
    limit = (study / "study.db").stat().st_size + 20_000

    def shrink_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    ran = run("resume", study, "--trials", 20, "--json", preexec_fn=shrink_disk)
    assert (ran.status, ran.out, "Traceback" in ran.err) == (1, "", False)
    assert "free space" in ran.err
    assert sqlite3.connect(study / "study.db").execute("pragma integrity_check").fetchall() == [
        ("ok",)
    ]
    assert dlasplit.resume(study).trials.complete == 20


@pytest.mark.parametrize(
    "change",
    [{"module": "Orin NX"}, {"tensorrt": "8.6.2"}, {"power_mode": "30W"}, {"simulated": False}],
)
@pytest.mark.slow
def test_another_boards_timings_are_not_mixed_in(model, study, change):
    identity = dlasplit.search(model, study, board=Scripted(), trials=2, **OPTIONS).board
    other = Scripted(identity=replace(identity, **change))
    with pytest.raises(InputError, match="cannot be mixed"):
        dlasplit.resume(study, board=other, trials=5)
    assert not other.built
    assert dlasplit.resume(study, board=Scripted()).trials.complete == 2


def test_a_study_can_be_moved_to_a_folder_with_any_name(model, study):
    dlasplit.search(model, study, board="sim:agx-orin", trials=2, **OPTIONS)
    moved = study.rename(study.with_name("what? 100% #1 \xe9"))
    assert dlasplit.resume(moved, trials=5).trials.complete == 5
    assert [path.name for path in study.parent.iterdir()] == [moved.name]


@pytest.mark.slow
def test_the_time_budget_stops_the_search_and_a_resume_can_give_more(model, study, monkeypatch):
    monkeypatch.setenv("DLASPLIT_SIM_BUILD_SECONDS", "0.1")
    goal = dlasplit.Goal(min_dla_share=0)
    first = dlasplit.search(model, study, board="sim:agx-orin", goal=goal, time_s=2, **OPTIONS)
    assert first.ended.reason == "time"
    assert dlasplit.resume(study).trials == first.trials
    assert dlasplit.resume(study, time_s=2).trials.complete > first.trials.complete


def test_a_later_format_asks_for_an_upgrade(model, study):
    dlasplit.search(model, study, board="sim:agx-orin", trials=2, **OPTIONS)
    settings = json.loads((study / "study.json").read_text())
    (study / "study.json").write_text(json.dumps(settings | {"format": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        dlasplit.status(study)


@pytest.mark.parametrize("name", ["study.json", "space.json", "study.db", "model.onnx"])
@pytest.mark.parametrize("content", [b"", b"{garbage" * 99])
def test_a_damaged_file_is_named(model, study, name, content):
    dlasplit.search(model, study, board="sim:agx-orin", trials=2, **OPTIONS)
    (study / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*Restore it"):
        dlasplit.resume(study)
