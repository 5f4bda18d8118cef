"""What each command does with its flags: a call of the Python API, or of the service."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from dlasplit.api import analysis, plans, studies
from dlasplit.cli.measured import Measured
from dlasplit.doctor.records import Diagnosis
from dlasplit.explain.records import Check, Comparison, Inspection, Rewriting
from dlasplit.goal import Goal, warn_of_percentages
from dlasplit.options import GOAL_OPTIONS, SEARCH_GOAL_OPTIONS, SearchOptions
from dlasplit.results import Deployment, Result, Summary
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.runtimes import Runtime

Answer = (
    Summary
    | Result
    | Measured
    | Deployment
    | Check
    | Rewriting
    | Inspection
    | Comparison
    | Diagnosis
    | Iterator[str]
    | None
)


def perform(command: str, flags: dict[str, Any]) -> Answer:
    """Run a command here or, under `--server`, in a service. Return what there is to show."""
    if command == "export" or "detach" in flags:  # a search warns by itself, in its log
        warn_of_percentages(flags)
    if command == "export" and "trial" in flags and GOAL_OPTIONS.keys() & flags.keys():
        raise InputError("--trial and the goal flags both pick a plan. Give one or the other.")
    if "server" in flags and "study" in flags:
        return _perform_remotely(command, **flags)
    if "detach" in flags:
        raise InputError("--detach leaves the search to a service. Name one with --server.")
    return _COMMANDS[command](**flags)


def _perform_remotely(
    command: str, server: str, study: str, detach: bool = False, **flags: Any
) -> Answer:
    from dlasplit.client.commands import RemoteStudy
    from dlasplit.client.http import Client

    remote = RemoteStudy(Client(server), study)
    commands: Mapping[str, Callable[[], Answer]] = {
        "search": lambda: remote.search(_search_options(flags), detach),
        "resume": lambda: remote.resume(flags, detach),
        "status": remote.status,
        "stop": remote.stop,
        "logs": lambda: remote.logs(**flags),
        "export": lambda: remote.export(**flags),
        "report": lambda: remote.report(**flags),
    }
    return commands[command]()


def _search_options(flags: Mapping[str, Any]) -> SearchOptions:
    goal = Goal(**{name: flags[name] for name in SEARCH_GOAL_OPTIONS if name in flags})
    return SearchOptions.from_arguments({**flags, "goal": goal})


def _search(study: str, **flags: Any) -> Summary:
    return studies.run_search(study, _search_options(flags))


def _export(
    study: str, out: str, trial: int | None = None, runtime: Runtime | None = None, **changes: Any
) -> Result | Deployment:
    """Export under the study's goal, with the fields that the goal flags change."""
    goal = studies.goal_with(study, changes)
    return studies.export(study, out, trial=trial, goal=goal, runtime=runtime)


def _measure(study: str, **flags: Any) -> Measured:
    from dlasplit.pages.missed_limits import missed_limits
    from dlasplit.selection.snapshot import Snapshot
    from dlasplit.study.folder import StudyFolder

    before, result = studies.status(study), plans.measure(study, **flags)
    snapshot = Snapshot.of(StudyFolder(study))
    after = snapshot.summary()
    missed = missed_limits(snapshot.measured_trial(result.trial), after.goal)
    return Measured(result, before, after, list(missed.values()))


def _compare(
    a: str, b: str, server: str | None = None, max_slowdown: float | None = None
) -> Comparison:
    if not server:
        return analysis.compare(a, b, max_slowdown=max_slowdown)
    from dlasplit.client.comparing import compare_with_service

    return compare_with_service(server, a, b, max_slowdown)


def _stop(study: str) -> Summary | None:
    from dlasplit.api import control

    return studies.status(study) if control.stop(study) else None


def _logs(**flags: Any) -> Iterator[str]:
    from dlasplit.api import control

    return control.logs(**flags)


def _serve(**flags: Any) -> None:
    from dlasplit.service.serve import serve

    serve(**flags)


def _doctor(**flags: Any) -> Diagnosis:
    from dlasplit.doctor.checks import diagnose

    return diagnose(**flags)


_COMMANDS: Mapping[str, Callable[..., Answer]] = {
    "search": _search,
    "resume": studies.resume,
    "validate": studies.validate,
    "measure": _measure,
    "plan": plans.plan,
    "status": studies.status,
    "stop": _stop,
    "logs": _logs,
    "export": _export,
    "report": analysis.report,
    "check": analysis.check,
    "rewrite": analysis.rewrite,
    "inspect": analysis.inspect,
    "compare": _compare,
    "serve": _serve,
    "doctor": _doctor,
}
