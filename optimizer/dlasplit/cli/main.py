"""The entry point: runs a command, and turns what comes of it into output and an exit status."""

import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from dlasplit.cli.commands import COMMANDS
from dlasplit.cli.parser import build_parser
from dlasplit.cli.table import print_exported, print_summary
from dlasplit.cli.terminal import console, labelled, messages_on
from dlasplit.results import NoPlanError, Result, Summary
from dlasplit_spaces.errors import DlasplitError, InputError


def main(argv: Sequence[str] | None = None) -> int:
    messages = console(stderr=True)
    flags: dict[str, Any] = {}
    as_json = False
    try:
        flags = vars(build_parser().parse_args(argv))
        command, as_json = COMMANDS[flags.pop("command")], flags.pop("json", False)
        with _output_kept_clean(), _terminate_as_interrupt(), messages_on(messages):
            answer = command(**flags)
        _show(answer, flags, as_json)
    except NoPlanError as error:
        _show(error.summary, flags, as_json)
        messages.print(labelled("Error: ", "bold red", str(error)))
        return 3
    except DlasplitError as error:
        messages.print(labelled("Error: ", "bold red", str(error)))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        messages.print(f"\nStopped.{_how_to_go_on(flags)}")
        return 130
    return 0


def _how_to_go_on(flags: dict[str, Any]) -> str:
    from dlasplit.study.folder import StudyFolder

    if "study" in flags and StudyFolder(flags["study"]).is_founded():
        return " No finished trial is lost: `dlasplit resume` goes on."
    return ""


def _show(answer: Summary | Result, flags: dict[str, Any], as_json: bool) -> None:
    screen = console(stderr=as_json)
    if isinstance(answer, Result):
        print_exported(screen, answer, flags["out"])
    elif answer.trials.complete or answer.failures or not answer.ended:
        print_summary(screen, answer)
    if as_json:
        console(stderr=False).out(json.dumps(asdict(answer)))


@contextmanager
def _output_kept_clean() -> Iterator[None]:
    """Send to standard error whatever a library or a user's board prints while a command runs."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """Close the boards on `kill` too, as on Ctrl-C."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
