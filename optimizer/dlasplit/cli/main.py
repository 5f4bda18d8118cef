"""The entry point: runs a command, and turns what comes of it into output and an exit status."""

import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from dlasplit.cli.arguments import take_warnings
from dlasplit.cli.commands import Answer, perform
from dlasplit.cli.findings import (
    print_check,
    print_comparison,
    print_diagnosis,
    print_inspection,
    print_rewriting,
)
from dlasplit.cli.parser import build_parser
from dlasplit.cli.table import print_exported, print_summary
from dlasplit.cli.terminal import console, labelled, messages_on
from dlasplit.doctor.records import Diagnosis
from dlasplit.explain.records import Check, Comparison, Inspection, Rewriting
from dlasplit.long_steps import long_steps_reported
from dlasplit.results import NoPlanError, Result, Summary
from dlasplit.strict_json import to_json
from dlasplit_spaces.errors import DlasplitError, InputError

_FOR_SHOWING = ("command", "json", "all")
_FIRST_STEPS = {
    "search": "Starting the search",
    "resume": "Opening the study and its boards",
    "status": "Reading the study",
    "stop": "Waiting for the search to stop",
    "export": "Writing the bundle",
    "report": "Drawing the report",
    "check": "Checking the model",
    "rewrite": "Rewriting the model",
    "inspect": "Inspecting",
    "compare": "Comparing",
    "doctor": "Checking this machine",
}


def main(argv: Sequence[str] | None = None) -> int:
    messages = console(stderr=True)
    flags: dict[str, Any] = {}
    held: list[str] = []
    try:
        flags = vars(build_parser().parse_args(argv))
        held = take_warnings(flags)
        arguments = {name: value for name, value in flags.items() if name not in _FOR_SHOWING}
        with (
            _output_kept_clean(),
            _terminate_as_interrupt(),
            messages_on(messages, held),
            _progress_of(flags),
        ):
            answer = perform(flags["command"], arguments)
        _show(answer, flags)
        if isinstance(answer, Diagnosis) and "json" not in flags:
            return 0 if answer.healthy else 1
    except NoPlanError as error:
        _show(error.summary, flags)
        messages.print(labelled("Error: ", "bold red", " ".join([str(error), *held])))
        return 3
    except DlasplitError as error:
        messages.print(labelled("Error: ", "bold red", " ".join([str(error), *held])))
        return 2 if isinstance(error, InputError) else 1
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    except KeyboardInterrupt:
        messages.print(f"\n{_how_to_go_on(flags)}")
        return 130
    return 0


def _progress_of(flags: dict[str, Any]) -> AbstractContextManager[None]:
    """Report a command's long steps, unless it waits for the user or relays a service's log."""
    command = flags["command"]
    is_relayed = command in ("search", "resume") and "server" in flags
    awaits_pasting = "-" in flags.get("files", ()) and os.isatty(0)
    if command not in _FIRST_STEPS or is_relayed or awaits_pasting:
        return nullcontext()
    return long_steps_reported(_FIRST_STEPS[command])


def _how_to_go_on(flags: dict[str, Any]) -> str:
    if flags.get("command") not in ("search", "resume"):
        return "Stopped."
    if "server" in flags:
        return "No longer watching. A search that the service has goes on: `dlasplit stop` ends it."
    from dlasplit.study.folder import StudyFolder

    is_founded = StudyFolder(flags["study"]).is_founded()
    return "Stopped." + " No finished trial is lost: `dlasplit resume` goes on." * is_founded


def _show(answer: Answer, flags: dict[str, Any]) -> None:
    screen, every_layer = console(stderr="json" in flags), "all" in flags
    match answer:
        case Result():
            print_exported(screen, answer, flags["out"])
        case Summary() if flags["command"] != "report":
            if answer.trials.complete or answer.failures or not answer.ended:
                print_summary(screen, answer)
        case Iterator() if "json" in flags:
            print(json.dumps({"text": "".join(answer)}))
            return
        case Iterator():
            for text in answer:
                screen.print(labelled("", "", text.expandtabs()), end="")
        case Diagnosis():
            print_diagnosis(screen, answer)
        case Check():
            print_check(screen, answer, every_layer)
        case Rewriting():
            print_rewriting(screen, answer)
        case Inspection():
            print_inspection(screen, answer, every_layer, every_node="model" in flags)
        case Comparison():
            print_comparison(screen, answer, every_layer)
    if page := flags.get("out" if flags["command"] in ("report", "rewrite") else "html"):
        screen.print(labelled("", "", f"Wrote {page}."))
    if "json" in flags:
        print(to_json(answer or {}, default=vars), flush=True)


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
