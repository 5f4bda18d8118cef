"""The commands' flags."""

import argparse
from collections.abc import Callable
from typing import Any, get_args

from dlasplit import names, quantities
from dlasplit.cli.arguments import CommandParser, Parser, SeveralPaths
from dlasplit.figures import Objective
from dlasplit.goal import DEFAULT_MAX_DRIFT, metric_name, objective_name
from dlasplit.service.config import DEFAULT_MAX_UPLOAD_MB, DEFAULT_PORT
from dlasplit.study.settings import DEFAULT_TRIALS, SamplerName
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.runtimes import Runtime
from dlasplit_workers.specs import board_spec


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("dlasplit", version("dlasplit"))
        parser.exit()


class _Shapes(argparse.Action):
    def __call__(self, *given: Any, **_: Any) -> None:
        flags, (name, shape) = given[1:3]
        if vars(flags).setdefault(self.dest, {}).setdefault(name, shape) != shape:
            raise InputError("--shape gives one input two shapes. Keep one.")


def build_parser() -> argparse.ArgumentParser:
    """Each flag's destination is an argument of the Python API. One not given is left out."""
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

    search = command("search", "Search a model's split between the DLA and the GPU.")
    search.add_argument("model", metavar="MODEL", help="an ONNX file")
    search.add_argument("--study", metavar="DIR", required=True, help="a new folder for the study")
    _where(search, new=True)
    _what(search)
    _goal(search.add_argument_group("goal"))
    _load(search)
    _how(search)

    resume = command("resume", "Go on with a study that was stopped, or give it more trials.")
    resume.add_argument("study", metavar="DIR")
    _budget(resume, "the study's new total, baselines included", "search for this long from now")
    _where(resume, new=False)

    status = command("status", "Show what a study has found so far.")
    stop = command("stop", "End a running search, so that it can be resumed.")
    logs = command("logs", "Show what a search has said, or a trial's build log.")
    for one in (status, stop, logs):
        one.add_argument("study", metavar="DIR")
    logs.add_argument("--trial", metavar="N", type=int, help="this trial's build log")
    logs.add_argument("--follow", action="store_true", help="go on until the search ends")

    export = command("export", "Write the best engine and all that rebuilds and loads it.")
    export.add_argument("study", metavar="DIR")
    export.add_argument("--out", metavar="DIR", required=True, help="a folder for the bundle")
    export.add_argument("--trial", metavar="N", type=int, help="this trial rather than the best")
    _runtime(export, "also write what this needs to run the engine")
    _goal(export.add_argument_group("goal", "Pick anew. What is not given stays as in the study."))
    _questions(command)
    _service(command)
    for name in ("search", "resume", "status", "stop", "logs", "export", "report"):
        commands.choices[name].add_argument(
            "--server", metavar="URL", help="use this service, where DIR is the study's name"
        )
    for one in (search, resume):
        one.add_argument("--detach", action="store_true", help="with --server, do not wait")
    return parser


def _service(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    flag = command("serve", "Take searches over HTTP, and keep them going.").add_argument
    flag("--root", metavar="DIR", required=True, help="the folder for its studies and its token")
    flag("--host", help="the address to listen on (default 127.0.0.1)")
    flag("--port", metavar="N", type=int, help=f"(default {DEFAULT_PORT})")
    flag(
        "--cluster",
        metavar="ADDRESS",
        help="the Ray head's HOST:PORT (default: this machine alone)",
    )
    flag("--storage", metavar="URL", help="keep trials in PostgreSQL")
    flag(
        "--allow",
        metavar="MODULE:NAME",
        action="append",
        help="a board or metric that searches may name; give it once for each",
    )
    flag(
        "--max-upload",
        dest="max_upload_mb",
        metavar="MB",
        type=quantities.megabytes,
        help=f"the most for one search's files (default {DEFAULT_MAX_UPLOAD_MB})",
    )
    doctor = command("doctor", "Check that this machine is fit to be a board.")
    doctor.add_argument("--server", metavar="URL", help="also compare versions with this service")
    doctor.add_argument(
        "--deep",
        action="store_true",
        help="also build tiny models, to try on this board all that a search assumes (minutes)",
    )
    doctor.add_argument(
        "--out", metavar="FILE", help="with --deep, save the findings and the raw logs in this file"
    )


def _questions(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    report = command("report", "Write a study as one page: its graph, timeline and trials.")
    report.add_argument("study", metavar="DIR")
    report.add_argument("--out", metavar="FILE", required=True, help="the page to write")

    check = command("check", "Say what the DLA can take of a model, and why not the rest.")
    rewrite = command("rewrite", "Change a model for the DLA, without changing what it computes.")
    for parser in (check, rewrite):
        parser.add_argument("model", metavar="MODEL", help="an ONNX file")
        parser.add_argument(
            "--board",
            metavar="SPEC",
            type=board_spec,
            help="as for search (default: this board if it has a DLA, else sim:agx-orin's rules)",
        )
    rewrite.add_argument("--out", metavar="FILE", required=True, help="the ONNX file to write")
    rewrite.add_argument(
        "--skip",
        metavar="NAME",
        type=names.rewrite_name,
        action="append",
        help="a rewrite to leave out, or all",
    )
    _shape(rewrite)

    inspect = command("inspect", "Say what ran where, by TensorRT's logs and profiles.")
    inspect.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        help="a build log, trtexec's JSON, an engine (on a board), or - for pasted text",
    )
    inspect.add_argument("--model", metavar="MODEL", help="the ONNX file, to list subgraphs' nodes")

    compare = command("compare", "Name the layers behind a difference, as after an upgrade.")
    compare.add_argument("a", metavar="A", help="a study, a profile, or a log with one")
    compare.add_argument("b", metavar="B", help="another")

    for parser in (check, inspect):
        _shape(parser)
        parser.add_argument("--html", metavar="FILE", help="also write a page with the graph")
    for parser in (check, inspect, compare):
        parser.add_argument("--all", action="store_true", help="list every layer, not the top few")


def _shape(group: Any) -> None:
    group.add_argument(
        "--shape",
        dest="shapes",
        metavar="[NAME=]1x3x640x640",
        type=quantities.shape,
        action=_Shapes,
        help="fix a dynamic input, or replace a fixed size where the graph allows it; give it "
        "once for each input, without the name if the model has only one",
    )


def _runtime(group: Any, summary: str) -> None:
    group.add_argument(
        "--for",
        dest="runtime",
        metavar="RUNTIME",
        type=names.runtime_name,
        choices=get_args(Runtime),
        help=f"{summary}: {', '.join(get_args(Runtime))}",
    )


def _where(parser: argparse.ArgumentParser, new: bool) -> None:
    flag = parser.add_argument_group("where").add_argument
    flag(
        "--board",
        metavar="SPEC",
        type=board_spec,
        help=f"local{' (default)' * new}, sim:agx-orin, sim:orin-nx, sim:agx-xavier, "
        "sim:xavier-nx, one with a version (sim:agx-orin@8.5), or package.module:factory",
    )
    flag("--boards", metavar="N", type=int, help="run N boards under a private Ray")
    flag("--cluster", metavar="ADDRESS", help="use the boards of the Ray cluster at HOST:PORT")
    if new:
        flag("--module", metavar="TEXT", help="only boards whose description has this, such as NX")
        flag("--dla-core", metavar="N", type=int, help="the core to time on (default 0)")
        flag("--storage", metavar="URL", help="keep trials in PostgreSQL (default: SQLite in DIR)")
    flag(
        "--build-timeout",
        dest="build_timeout_s",
        metavar="TIME",
        type=quantities.duration,
        help="stop any build after this long (default: only after 30m without progress, or 8h)"
        if new
        else "stop any build after this long; if that is longer than before, the baselines that "
        "timed out are built again",
    )


def _what(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what")
    flag = group.add_argument
    flag(
        "--space",
        metavar="PRESET|FILE",
        help="default (FP16 and INT8), fp16, int8, full (FP32 too), per-layer, placement (no "
        "rewrites), imagenet or yolo (default, with their images' preprocessing), or a YAML file",
    )
    _shape(group)
    flag(
        "--calib",
        metavar="PATH...",
        action=SeveralPaths,
        help="allow INT8: images, .npy or .npz files, folders of them, a text file of their "
        "paths, or a TensorRT calibration cache",
    )
    flag(
        "--timing-only",
        action="store_true",
        help="allow INT8 with placeholder ranges; such engines give wrong outputs",
    )
    _runtime(group, "also try the I/O types and formats that this can take")


def _load(parser: argparse.ArgumentParser) -> None:
    about = "The finalists are run like this, and --max-latency then limits their p99."
    flag = parser.add_argument_group("the real load", about).add_argument
    flag("--beside", metavar="MODEL", help="an ONNX file to run on the GPU at the same time")
    flag(
        "--fps",
        metavar="N",
        type=quantities.rate,
        help="the frame rate, such as 30fps (default: flat out)",
    )


def _goal(group: Any) -> None:
    flag = group.add_argument
    flag(
        "--minimize",
        type=objective_name,
        choices=get_args(Objective),
        help="the objective (default latency)",
    )
    flag(
        "--min-dla-share",
        metavar="F",
        type=quantities.fraction,
        help="the least part of the arithmetic on the DLA (default 0.5; 0 for gpu-time)",
    )
    in_ms = {"metavar": "MS", "type": quantities.milliseconds}
    flag("--max-latency", dest="max_latency_ms", help="the most latency", **in_ms)
    flag("--max-gpu-time", dest="max_gpu_time_ms", help="the most time on the GPU", **in_ms)
    flag("--max-subgraphs", metavar="N", type=int, help="the most DLA subgraphs")
    flag(
        "--max-drift",
        metavar="F",
        type=quantities.fraction,
        help=f"the most error against FP32 on the samples, such as 0.02 or 2%% "
        f"(default {DEFAULT_MAX_DRIFT})",
    )
    flag(
        "--metric",
        metavar="MODULE:FUNCTION",
        type=metric_name,
        help="a measure of your own, or top1",
    )
    flag("--max-metric-drop", metavar="F", type=quantities.fraction, help="its most below FP32's")


def _how(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how")
    _budget(
        group,
        f"the most builds, baselines included (default {DEFAULT_TRIALS})",
        "start no build after this long, such as 2h",
    )
    flag = group.add_argument
    flag(
        "--sampler",
        type=names.sampler_name,
        choices=get_args(SamplerName),
        help="what proposes the plans (default guided)",
    )
    flag("--seed", metavar="N", type=int, help="for the sampler's random numbers (default 0)")
    flag(
        "--front",
        action="store_true",
        help="also spread builds along the trade-off between latency and GPU time",
    )
    flag("--start-from", metavar="DIR", help="first measure that study's best plans again")


def _budget(group: Any, trials_help: str, time_help: str) -> None:
    group.add_argument("--trials", metavar="N", type=int, help=trials_help)
    group.add_argument(
        "--time", dest="time_s", metavar="TIME", type=quantities.duration, help=time_help
    )
