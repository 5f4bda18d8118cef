"""The commands and their flags. The flags of a search come from `dlasplit.options`."""

import argparse
from collections.abc import Callable
from itertools import product
from typing import Any

from dlasplit import names, quantities
from dlasplit.cli.arguments import Boards, CommandParser, Parser, SeveralPaths
from dlasplit.options import (
    GOAL_OPTIONS,
    OPTIONS,
    RESUME_OPTIONS,
    SEARCH_GOAL_OPTIONS,
    FileKind,
    HelpGroup,
    Option,
)
from dlasplit.service.config import DEFAULT_HOST, DEFAULT_MAX_UPLOAD_MB, DEFAULT_PORT
from dlasplit_spaces.errors import InputError

_LOAD_DESCRIPTION = "The finalists are run like this, and --max-latency then limits their p99."

_REAL_BOARD = "local (default), or ssh://[USER@]HOST[:PORT]"

_AddCommand = Callable[[str, str], argparse.ArgumentParser]


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("dlasplit", version("dlasplit"))
        parser.exit()


class _Shapes(argparse.Action):
    """Collects each `--shape` in a mapping from the input's name to its sizes."""

    def __call__(self, parser: Any, flags: Any, value: Any, option_string: Any = None) -> None:
        name, shape = value
        if vars(flags).setdefault(self.dest, {}).setdefault(name, shape) != shape:
            raise InputError("--shape gives one input two shapes. Keep one.")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the `dlasplit` command.

    Each flag's destination is an argument of the Python API. A flag that is not given is left out
    of the result, so that the API's default applies.
    """
    parser = Parser(
        prog="dlasplit",
        description="Find, by measurement, which layers of an ONNX model should run on the DLA.",
        epilog="Exit status: 0 done, 1 the run failed, 2 bad input, 3 no plan meets the limits.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=CommandParser
    )

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added: argparse.ArgumentParser = commands.add_parser(
            name, help=summary, description=summary
        )
        added.add_argument("--json", action="store_true", help="print the result as one object")
        return added

    _add_search_commands(command)
    _add_study_commands(command)
    _add_analysis_commands(command)
    _add_machine_commands(command)
    for name in ("search", "resume", "status", "stop", "logs", "export", "report"):
        commands.choices[name].add_argument(
            "--server", metavar="URL", help="use this service, where DIR is the study's name"
        )
    for name in ("search", "resume"):
        commands.choices[name].add_argument(
            "--detach", action="store_true", help="with --server, do not wait"
        )
    return parser


def _add_search_commands(command: _AddCommand) -> None:
    search = command("search", "Search a model's split between the DLA and the GPU.")
    _add_option(search, OPTIONS["model"])
    search.add_argument("--study", metavar="DIR", required=True, help="a new folder for the study")
    for group in HelpGroup:
        description = _LOAD_DESCRIPTION if group is HelpGroup.LOAD else None
        section = search.add_argument_group(group.value, description)
        for option in (*OPTIONS.values(), *SEARCH_GOAL_OPTIONS.values()):
            if option.group is group:
                _add_option(section, option)

    resume = command("resume", "Go on with a study that was stopped, or give it more trials.")
    resume.add_argument("study", metavar="DIR")
    for option in RESUME_OPTIONS.values():
        if option.group is not HelpGroup.WHERE:
            _add_option(resume, option, option.resume_help)
    section = resume.add_argument_group(HelpGroup.WHERE.value)
    for option in RESUME_OPTIONS.values():
        if option.group is HelpGroup.WHERE:
            _add_option(section, option, option.resume_help)


def _add_study_commands(command: _AddCommand) -> None:
    status = command("status", "Show what a study has found so far.")
    stop = command("stop", "End a running search, so that it can be resumed.")
    logs = command("logs", "Show what a search has said, or a trial's build log.")
    export = command("export", "Write the best engine and all that rebuilds and loads it.")
    validate = command("validate", "Measure an engine's accuracy on a whole validation set.")
    measure = command("measure", "Build a plan of your own into a study, beside its best.")
    plan = command("plan", "Write the best plan as a short YAML file, to edit and to keep.")
    for parser in (status, stop, logs, export, validate, measure, plan):
        parser.add_argument("study", metavar="DIR")
    logs.add_argument("--trial", metavar="N", type=int, help="this trial's build log")
    logs.add_argument("--follow", action="store_true", help="go on until the search ends")

    _add_option(validate, OPTIONS["validate"], "the set, as for search (default: the study's own)")
    _add_option(validate, OPTIONS["labels"])
    _add_option(validate, GOAL_OPTIONS["metric"])
    measure.add_argument(
        "--plan",
        metavar="FILE",
        required=True,
        help="a plan file, a bundle, a trtexec command, an nvinfer config, or - for pasted text",
    )
    for parser, name in product((validate, measure), ("board", "cluster")):
        _add_option(parser, OPTIONS[name], OPTIONS[name].resume_help)
    plan.add_argument("--out", metavar="FILE", required=True, help="the file to write")

    export.add_argument("--out", metavar="DIR", required=True, help="a folder for the bundle")
    for parser in (validate, plan, export):
        parser.add_argument(
            "--trial", metavar="N", type=int, help="this trial rather than the best"
        )
    runtimes = ", ".join(OPTIONS["runtime"].choices)
    _add_option(
        export, OPTIONS["runtime"], f"also write what this needs to run the engine: {runtimes}"
    )
    section = export.add_argument_group(
        HelpGroup.GOAL.value, "Pick anew. What is not given stays as in the study."
    )
    for option in GOAL_OPTIONS.values():
        _add_option(section, option)


def _add_machine_commands(command: _AddCommand) -> None:
    flag = command("serve", "Take searches over HTTP, and keep them going.").add_argument
    flag("--root", metavar="DIR", required=True, help="the folder for its studies and its token")
    flag("--host", help=f"the address to listen on (default {DEFAULT_HOST})")
    flag("--port", metavar="N", type=int, help=f"(default {DEFAULT_PORT})")
    flag(
        "--cluster",
        metavar="ADDRESS",
        help="the Ray head's HOST:PORT (default: this machine alone)",
    )
    flag("--storage", metavar="URL", help="keep trials in PostgreSQL")
    flag(
        "--allow",
        metavar="SPEC",
        action="append",
        help="a board's ssh:// address, or the MODULE:NAME of a board or a metric, that searches "
        "may name; give it once for each",
    )
    flag(
        "--plugin",
        dest="plugins",
        metavar="FILE",
        action="append",
        help="a TensorRT plugin library that every board has and loads; give it once for each",
    )
    flag(
        "--max-upload",
        dest="max_upload_mb",
        metavar="MB",
        type=quantities.megabytes,
        help=f"the most for one search's files (default {DEFAULT_MAX_UPLOAD_MB})",
    )
    doctor = command("doctor", "Check that a machine is fit to be a board.")
    _add_option(doctor, OPTIONS["board"], _REAL_BOARD)
    doctor.add_argument(
        "--strict", action="store_true", help="exit with 1 on a fault, under --json too"
    )
    doctor.add_argument("--server", metavar="URL", help="also compare versions with this service")
    doctor.add_argument(
        "--deep",
        action="store_true",
        help="also build tiny models, to try on this board all that a search assumes (minutes)",
    )
    doctor.add_argument(
        "--out", metavar="FILE", help="with --deep, save the findings and the raw logs in this file"
    )


def _add_analysis_commands(command: _AddCommand) -> None:
    report = command("report", "Write a study as one page: its graph, timeline and trials.")
    report.add_argument("study", metavar="DIR")
    report.add_argument("--out", metavar="FILE", required=True, help="the page to write")

    check = command("check", "Say what the DLA can take of a model, and why not the rest.")
    rewrite = command("rewrite", "Change a model for the DLA, without changing what it computes.")
    for parser in (check, rewrite):
        parser.add_argument("model", metavar="MODEL", help="an ONNX file")
        _add_option(
            parser,
            OPTIONS["board"],
            "as for search (default: this board if it has a DLA, else sim:agx-orin's rules)",
        )
    _add_option(check, OPTIONS["dla_only"], "say whether the DLA can run it alone; exit 3 if not")
    rewrite.add_argument("--out", metavar="FILE", required=True, help="the ONNX file to write")
    rewrite.add_argument(
        "--skip",
        metavar="NAME",
        type=names.rewrite_name,
        action="append",
        help="a rewrite to leave out, or all",
    )
    _add_option(rewrite, OPTIONS["shapes"])

    inspect = command("inspect", "Say what ran where, by TensorRT's logs and profiles.")
    inspect.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        help="a build log, trtexec's JSON, an engine, or - for pasted text",
    )
    _add_option(inspect, OPTIONS["board"], f"where to time an engine: {_REAL_BOARD}")
    inspect.add_argument("--model", metavar="MODEL", help="the ONNX file, to list subgraphs' nodes")

    compare = command("compare", "Name the layers behind a difference, as after an upgrade.")
    compare.add_argument("a", metavar="A", help="a study, a bundle, a profile, or a log with one")
    compare.add_argument("b", metavar="B", help="another")
    compare.add_argument(
        "--max-slowdown",
        metavar="F",
        type=quantities.fraction,
        help="exit with 3 if B is slower than A by more than this, such as 5%%",
    )
    compare.add_argument(
        "--server", metavar="URL", help="take a name without a slash for a study of this service"
    )

    for parser in (check, inspect):
        _add_option(parser, OPTIONS["shapes"])
        parser.add_argument("--html", metavar="FILE", help="also write a page with the graph")
    for parser in (check, inspect, compare):
        parser.add_argument("--all", action="store_true", help="list every layer, not the top few")


def _add_option(section: Any, option: Option, help: str | None = None) -> None:
    """Add an option's flag to a parser or to a section of it. `help` replaces the option's own."""
    details: dict[str, Any] = {"help": (help or option.help).replace("%", "%%")}
    if option.value_type is bool:
        details["action"] = "store_true"
    else:
        is_number = option.value_type in (int, float)
        details["type"] = option.read or (option.value_type if is_number else None)
        details["metavar"] = option.metavar
        details["choices"] = option.choices or None
    if option.file is FileKind.SAMPLES:
        details["action"] = SeveralPaths
    elif option.name == "board":
        details["action"] = Boards
    elif option.name == "plugins":
        details["action"] = "append"
    elif option.read is quantities.shape:
        details["action"] = _Shapes
    if option.flag:
        section.add_argument(option.flag, dest=option.name, **details)
    else:
        section.add_argument(option.name, **details)
