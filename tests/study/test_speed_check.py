"""A resumed study takes no timing from a board whose speed has changed."""

import shutil
from dataclasses import replace

import pytest

import dlasplit
from dlasplit import Goal, RunError
from dlasplit.boards import Failure, Timing
from tests.support.boards import Scripted, number_of

OPTIONS = {"timing_only": True, "sampler": "random", "space": "placement"}


def scaled(factor, when=lambda job, measured: True, **changes):
    """A board that takes `factor` times as long for the jobs that `when` picks."""

    def override(job, measured):
        if when(job, measured):
            timing = Timing(median_ms=measured.timing.median_ms * factor)
            return replace(measured, timing=timing, **changes)
        return None

    return Scripted(override)


@pytest.fixture(scope="module")
def begun(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("begun") / "study"
    dlasplit.search(model, folder, board=Scripted(), trials=4, **OPTIONS)
    return folder


@pytest.fixture
def stopped(begun, study):
    return shutil.copytree(begun, study)


@pytest.mark.parametrize(
    ("board", "words"),
    [
        (scaled(1.3), "30% slower.*jetson_clocks"),
        (scaled(1 / 1.3), "30% faster.*--start-from"),
        (scaled(1.3, lambda _, measured: not measured.subgraphs), "30% slower"),
        (scaled(1.1, clocks_locked=False), "10% slower"),
    ],
)
def test_a_board_of_another_speed_builds_nothing(stopped, board, words):
    with pytest.raises(RunError, match=words):
        dlasplit.resume(stopped, board=board, trials=5)
    assert not board.built and dlasplit.status(stopped).trials.complete == 4


def test_a_board_that_is_put_right_goes_on(stopped):
    with pytest.raises(RunError, match="slower"):
        dlasplit.resume(stopped, board=scaled(2), trials=5)
    assert dlasplit.resume(stopped, board=scaled(1.03)).trials.complete == 5


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_a_reference_without_its_engine_is_built_again_for_the_check(stopped, spoil):
    for engine in stopped.glob("trials/*/model.engine"):
        spoil(engine)
    slower = scaled(2)
    with pytest.raises(RunError, match="100% slower"):
        dlasplit.resume(stopped, board=slower, trials=5)
    assert slower.retimed and not any(job.engine for job in slower.retimed)


def test_one_disturbed_timing_of_the_reference_turns_no_board_away(stopped):
    first = iter([True])
    board = scaled(2, lambda *_: next(first, False))
    assert dlasplit.resume(stopped, board=board, trials=5).trials.complete == 5


@pytest.mark.parametrize("trials", [1, 3])
def test_a_stored_timing_that_was_disturbed_turns_no_board_away(model, study, trials):
    disturbed = scaled(2, lambda job, _: number_of(job) == 0)
    with pytest.raises(dlasplit.NoPlanError):  # so that no finalist is timed again
        goal = Goal(max_latency_ms=1e-3)
        dlasplit.search(model, study, board=disturbed, trials=trials, goal=goal, **OPTIONS)
    stored_ms = dlasplit.status(study).baselines["gpu-int8"].latency_ms
    with pytest.raises(dlasplit.NoPlanError) as raised:
        dlasplit.resume(study, board=Scripted(), trials=4)
    summary = raised.value.summary
    assert summary.trials.complete == 4
    if trials == 1:  # no other engine could vouch for the board, so the timing is replaced
        assert summary.baselines["gpu-int8"].latency_ms == pytest.approx(stored_ms / 2)


def test_any_measured_plan_is_a_reference_where_no_baseline_is(model, study):
    refusal = Failure("build-failed", "No.")
    board = Scripted(lambda job, _: job.plan.automatic and refusal)
    dlasplit.search(model, study, board=board, trials=5, goal=Goal(min_dla_share=0), **OPTIONS)
    with pytest.raises(RunError, match="slower"):
        dlasplit.resume(study, board=scaled(2), trials=6)


@pytest.mark.parametrize(("factor", "is_warned"), [(1.12, True), (1.03, False)])
def test_a_change_within_the_tolerance_gets_a_warning(stopped, caplog, factor, is_warned):
    assert dlasplit.resume(stopped, board=scaled(factor), trials=5).trials.complete == 5
    assert ("slower than it was" in caplog.text) == is_warned
