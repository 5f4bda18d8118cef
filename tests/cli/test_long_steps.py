"""No step stays silent for long, in a pipe, in the study's log or on a terminal."""

import io
import logging
import threading
import time

import pytest
from rich.console import Console

from dlasplit import long_steps
from dlasplit.cli.terminal import messages_on
from dlasplit_spaces.steps import StepProgress, current_step, step
from dlasplit_workers.simulator.board import simulated_board
from tests.support.commands import call

_log = logging.getLogger("dlasplit.test")


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(long_steps, "SHORTEST_SILENCE_S", 0.05)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_counted_step_tells_how_long_it_will_take():
    begun = StepProgress("Calibrating", "run", total=40, done=10, began=time.monotonic() - 600)
    assert str(begun) == "Calibrating: 10 of 40 runs, 10 min so far, about 30 min left"


@pytest.mark.parametrize("is_terminal", [False, True])
def test_the_current_step_is_shown(is_terminal):
    output = io.StringIO()
    screen = Console(
        file=output, force_terminal=is_terminal, force_interactive=is_terminal, _environ={}
    )
    with messages_on(screen, []), long_steps.long_steps_reported("Starting"):
        _log.debug("Preparing")
        with step("Reading", "image", 3) as reading:
            for number in reading.counting(range(2)):
                wait_until(lambda done=number: f"Reading: {done} of 3 images" in output.getvalue())
        wait_until(lambda: "Preparing: " in output.getvalue())
    assert ("so far.\n" in output.getvalue()) != is_terminal
    assert current_step() is None
    assert "dlasplit-long-steps" not in [thread.name for thread in threading.enumerate()]


def patient_board():
    """A board whose builds last until the study's log has told of the first."""
    board = simulated_board("agx-orin")
    measure = board.measure

    def slowly(job):
        log = next(up / "search.log" for up in job.folder.parents if (up / "study.json").exists())
        wait_until(lambda: "Building and timing, with 0 of 2 trials done: " in log.read_text())
        return measure(job)

    board.measure = slowly
    return board


def test_a_long_build_is_told_of_in_a_pipe_and_in_the_log(capfd, model, study):
    flags = ("--board", f"{__name__}:patient_board", "--trials", 2, "--sampler", "random")
    ran = call(capfd, "search", model, "--study", study, *flags)
    assert ran.status == 0 and "Building and timing, with 0 of 2" in ran.err
