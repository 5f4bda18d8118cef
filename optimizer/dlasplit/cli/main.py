"""The entry point, which runs a command and turns its result into output and an exit status."""

import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from dlasplit.cli.arguments import take_warnings
from dlasplit.cli.commands import Answer, perform
from dlasplit.cli.deployments import print_deployments, print_exported_deployment
from dlasplit.cli.findings import (
    print_check,
    print_comparison,
    print_diagnosis,
    print_inspection,
    print_rewriting,
)
from dlasplit.cli.measured import Measured, print_measured
from dlasplit.cli.parser import build_parser
from dlasplit.cli.table import print_exported, print_summary, print_validated
from dlasplit.cli.terminal import console, labelled, messages_on, plain
from dlasplit.doctor.records import Diagnosis
from dlasplit.explain.records import Check, Comparison, Inspection, Rewriting
from dlasplit.long_steps import long_steps_reported
from dlasplit.results import Deployment, NoPlanError, Result, Summary
from dlasplit.statuses import EXIT_DONE, EXIT_FAILED, EXIT_NO_PLAN, EXIT_STOPPED, exit_status_of
from dlasplit.strict_json import to_json
from dlasplit_spaces.errors import DlasplitError

_NOT_API_ARGUMENTS = ("command", "json", "all", "strict")
_FIRST_STEPS = {
    "search": "Starting the search",
    "resume": "Opening the study and its boards",
    "validate": "Opening the study and its boards",
    "measure": "Opening the study and its boards",
    "plan": "Reading the study",
    "status": "Reading the study",
    "stop": "Waiting for the search to stop",
    "export": "Writing the bundle",
    "report": "Drawing the report",
    "check": "Checking the model",
    "rewrite": "Rewriting the model",
    "inspect": "Inspecting",
    "compare": "Comparing",
    "doctor": "Checking the board",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default the process's own, and return the exit status."""
    messages = console(stderr=True)
    flags: dict[str, Any] = {}
    held_warnings: list[str] = []
    try:
        flags = vars(build_parser().parse_args(argv))
        held_warnings = take_warnings(flags)
        arguments = {name: value for name, value in flags.items() if name not in _NOT_API_ARGUMENTS}
        with (
            _output_kept_clean(),
            _terminate_as_interrupt(),
            messages_on(messages, held_warnings),
            _progress_of(flags),
        ):
            answer = perform(flags["command"], arguments)
        _show(answer, flags)
        if isinstance(answer, Comparison) and answer.passes is False:
            return EXIT_NO_PLAN
        if isinstance(answer, Check) and answer.dla_only and not answer.dla_only.is_possible:
            return EXIT_NO_PLAN
        if isinstance(answer, Diagnosis) and ("json" not in flags or "strict" in flags):
            return EXIT_DONE if answer.healthy else EXIT_FAILED
    except DlasplitError as error:
        if isinstance(error, NoPlanError):
            _show(error.summary, flags, before_error=True)
        messages.print(labelled("Error: ", "bold red", " ".join([str(error), *held_warnings])))
        return exit_status_of(error)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    except KeyboardInterrupt:
        messages.print(f"\n{_interruption_message(flags)}")
        return EXIT_STOPPED
    return EXIT_DONE


def _progress_of(flags: dict[str, Any]) -> AbstractContextManager[None]:
    """Report a command's long steps, unless it waits for the user or relays a service's log."""
    command = flags["command"]
    is_relayed = command in ("search", "resume") and "server" in flags
    awaits_pasting = "-" in (
        *flags.get("files", ()),
        flags.get("plan"),
        flags.get("start_from"),
    ) and os.isatty(0)
    if command not in _FIRST_STEPS or is_relayed or awaits_pasting:
        return nullcontext()
    return long_steps_reported(_FIRST_STEPS[command])


def _interruption_message(flags: dict[str, Any]) -> str:
    if flags.get("command") not in ("search", "resume"):
        return "Stopped."
    if "server" in flags:
        return "No longer watching. A search that the service has goes on: `dlasplit stop` ends it."
    from dlasplit.study.folder import StudyFolder

    if StudyFolder(flags["study"]).is_created():
        return "Stopped. No finished trial is lost: `dlasplit resume` goes on."
    return "Stopped."


def _show(answer: Answer, flags: dict[str, Any], *, before_error: bool = False) -> None:
    """Print a command's result. Under `--json`, the text for people goes to standard error."""
    screen, every_layer = console(stderr="json" in flags), "all" in flags
    match answer:
        case Measured():
            print_measured(screen, answer)
            answer = answer.result
        case Result() if flags["command"] == "plan":
            screen.print(f"This is the plan of trial {answer.trial}.")
        case Result() if flags["command"] == "validate":
            print_validated(screen, answer)
        case Result():
            print_exported(screen, answer, flags["out"])
        case Deployment():
            print_exported_deployment(screen, answer, flags["out"])
        case Summary() if answer.is_of_deployments:
            if flags["command"] != "report":
                print_deployments(screen, answer, with_advice=not before_error)
        case Summary() if flags["command"] != "report":
            if answer.trials.complete or answer.failures or not answer.ended:
                print_summary(screen, answer, with_advice=not before_error)
        case Iterator() if "json" in flags:
            print(json.dumps({"text": "".join(answer)}))
            return
        case Iterator():
            for text in answer:
                screen.print(plain(text.expandtabs()), end="")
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
    file_flag = "out" if flags["command"] in ("report", "rewrite", "plan") else "html"
    if (written := flags.get(file_flag)) and not before_error:
        screen.print(plain(f"Wrote {written}."))
    if "json" in flags:
        print(to_json(answer or {}, default=vars), flush=True)


@contextmanager
def _output_kept_clean() -> Iterator[None]:
    """Send to standard error whatever a library or a user's board prints while a command runs."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """Close the boards on `kill` too, as on Ctrl-C."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
