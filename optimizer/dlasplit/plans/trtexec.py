"""Reading a plan from a trtexec command line, as people paste it or keep it in a script.

Nothing is run or expanded, so a flag whose value needs the shell is refused.
"""

import difflib
import logging
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from dlasplit.plans.records import GivenPlan, Rule, default_choice
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.model.read import read_model
from dlasplit_spaces.plan import Device, IoFormat, Precision, TacticSource
from dlasplit_spaces.text import plain_punctuation
from dlasplit_spaces.typed.reading import precisions_in

_log = logging.getLogger(__name__)

_Value = TypeVar("_Value", bound=str)

_BUILDS = re.compile(r"--(onnx|fp16|int8|best|useDLACore|layerPrecisions|layerDeviceTypes)\b")
_READ = (
    *("useDLACore", "layerDeviceTypes", "layerPrecisions", "precisionConstraints", "memPoolSize"),
    *("inputIOFormats", "outputIOFormats", "builderOptimizationLevel", "tacticSources", "sparsity"),
)
_OPERATORS = ";&|<>"
_EXPANDED = re.compile(r"(--(?:layer[DP]\w+|\w+IOFormats|memPoolSize|builderOpt\w+))=\S*[$`]")
_NOT_FOLLOWED = (
    "layerOutputTypes",
    "noTF32",
    "bf16",
)
_MIB = {"": 1, "b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10}


def is_trtexec(text: str) -> bool:
    return bool(_commands(text))


def read_trtexec(text: str, source: str, folder: Path | None = None) -> GivenPlan:
    """Return the plan that the one command in the text would build. `folder` holds that text."""
    commands = _commands(text)
    if len(commands) > 1:
        raise InputError(f"{source} has {len(commands)} commands that build an engine. Keep one.")
    try:
        return _plan(_flags(commands[0]), source, folder or Path())
    except ValueError as error:
        raise InputError(f"{source}: {str(error).rstrip('.')}.") from None


def _commands(text: str) -> list[str]:
    """Return the distinct commands that build an engine. A log has its own twice."""
    text = re.sub("(?<!\\S)[\u2013\u2014]", "--", text)  # a forum makes one dash of two hyphens
    text = re.sub(r"(?m)^.*&&&& \w+ TensorRT\.trtexec [^#\n]*# ", "", plain_punctuation(text))
    text = re.sub(r"(?m)^[ \t]*#.*\n?", "", text)
    # A line goes on after a backslash, and a forum may have lost that before a flag.
    text = re.sub(r"[\\^`][ \t]*\n|\n(?=\s*--\w)", lambda found: " " * (found[0] == "\n"), text)
    lines = (line.strip() for line in text.splitlines() if not line.startswith("["))
    commands = list(dict.fromkeys(filter(_BUILDS.search, lines)))
    return [one for one in commands if "--onnx" in one or "--loadEngine" not in one] or commands[:1]


def _words(command: str) -> list[str]:
    """Split a command as a shell would, without its comment. A quoted command is split too."""
    bare = re.sub(r"""("[^"]*"|'[^']*')|\s#.*""", r"\1", command)
    if expanded := _EXPANDED.search(re.sub(r"'[^']*'", "", bare)):
        raise ValueError(f"{expanded[1]} takes its value from the shell. Write that value out")
    lexer = shlex.shlex(bare, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        raise ValueError("a quote is not closed. Check the command") from None
    inner = next((word for word in words if re.search(r"trtexec\S* +--", word)), None)
    return _words(inner) if inner else words


def _flags(command: str) -> dict[str, str]:
    """Return the value of each of trtexec's flags, which is empty for a switch."""
    words = _words(command)
    programs = (n for n, word in enumerate(words) if re.match(r"(?i)(?!--).*trtexec", word))
    flags: dict[str, str] = {}
    name = ""
    for word in words[next(programs, 0) :]:
        if flags and not word.strip(_OPERATORS):
            break
        is_variable = (
            "$" in word.partition("=")[0] and word != "$@" and "trtexec" not in word.lower()
        )
        if is_variable and (flags or word != words[0]):
            raise ValueError(f"{word} takes flags from the shell. Write them out")
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
            flags[name] = value
        elif name and flags[name].endswith(","):  # a list that was broken after a comma
            flags[name] += word
    for name in flags.keys() - set(_READ):
        if close := difflib.get_close_matches(name, _READ, n=1, cutoff=0.8):
            raise ValueError(f"trtexec has no --{name}. Write --{close[0]}")
    return flags


def _plan(flags: Mapping[str, str], source: str, folder: Path) -> GivenPlan:
    if "loadEngine" in flags and "onnx" not in flags:
        raise ValueError("this command only loads an engine. Give the one that built it")
    lowest: Precision = "fp16" if "fp16" in flags else "fp32"
    lowest = "int8" if flags.keys() & {"int8", "best"} else lowest
    typed = _typed_precisions(flags.get("onnx", ""), folder) if lowest == "fp32" else {}
    lowest = "fp16" if typed else lowest
    has_dla = flags.get("useDLACore", "") not in ("", "-1")
    is_adjustable = has_dla and (bool(typed) or "adjustForDLA" in flags)
    devices: dict[str, Device] = dict(_by_layer(flags, "layerDeviceTypes", get_args(Device)))
    precisions: dict[str, Precision] = dict(
        _by_layer(flags, "layerPrecisions", get_args(Precision))
    )
    if precisions and flags.get("precisionConstraints") not in ("obey", "prefer"):
        _log.warning(
            "trtexec ignores --layerPrecisions without --precisionConstraints=obey or prefer, and "
            "so does dlasplit."
        )
        precisions = {}
    if ignored := [f"--{name}" for name in _NOT_FOLLOWED if name in flags]:
        _log.warning(
            "The plan leaves out %s, which a search has no choice for.", ", ".join(ignored)
        )
    rules = [
        *(Rule(device=device, **_selector(name)) for name, device in devices.items()),
        *(Rule(precision=precision, **_selector(name)) for name, precision in precisions.items()),
    ]
    # In trtexec a whole name overrules any wildcard, and a lone star is the weakest.
    rules.sort(key=lambda rule: (rule.name is not None, rule.match != ("*",)))
    return GivenPlan(
        source=source,
        default=default_choice(lowest, has_dla=has_dla),
        rules=rules,
        precisions=typed,
        typing="strong" if typed else "weak",
        options=dict(_options(flags))
        | ({"adjust_for_dla": "adjustForDLA" in flags} if is_adjustable else {}),
        inputs=list(_formats(flags, "inputIOFormats")),
        outputs=list(_formats(flags, "outputIOFormats")),
    )


def _typed_precisions(model: str, folder: Path) -> dict[str, Precision]:
    """Return the precisions in the command's model, as TensorRT 11 takes them, if it is at hand."""
    path = Path(model.replace("$bundle", str(folder.parent))).expanduser()
    if not (found := next(filter(Path.is_file, (folder / path, path, folder / path.name)), None)):
        _log.warning(
            "The command has no flag for precision, and its model was not found. If that is a "
            "typed one for TensorRT 11, put it beside the command, so that its types are read."
        )
        return {}
    return precisions_in(read_model(found))


def _items(flags: Mapping[str, str], name: str) -> list[str]:
    return [item for item in map(str.strip, flags.get(name, "").split(",")) if item]


def _by_layer(
    flags: Mapping[str, str], flag: str, known: tuple[_Value, ...]
) -> Iterator[tuple[str, _Value]]:
    for item in _items(flags, flag):
        name, _, word = item.rpartition(":")
        value = next((value for value in known if value == word.lower()), None)
        if name and value:
            yield name.strip("'"), value
        elif word.lower() not in ("int32", "int64", "bool"):  # such layers have no other choice
            raise ValueError(f"--{flag} has {item!r}. Write NAME:{'|'.join(known)}")


def _selector(name: str) -> dict[str, Any]:
    is_pattern = "*" in name and not name.startswith("(Unnamed Layer")
    return {"match": (name,)} if is_pattern else {"name": name}


def _options(flags: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
    pools = dict(item.partition(":")[::2] for item in _items(flags, "memPoolSize"))
    if workspace := pools.get("workspace") or flags.get("workspace", ""):
        yield "workspace_mib", round(_mib(workspace))
    if "dlaSRAM" in pools:
        yield "dla_sram_kib", round(1024 * _mib(pools["dlaSRAM"]))
    if level := flags.get("builderOptimizationLevel", ""):
        if not level.isdecimal():
            raise ValueError(f"{level!r} is no optimization level. Give one from 0 to 5")
        yield "optimization_level", int(level)
    if flags.get("sparsity", "") in ("enable", "force"):
        yield "sparse_weights", True
    is_bound = "inputIOFormats" in flags and "outputIOFormats" in flags
    if is_bound and "useDLACore" in flags and "allowGPUFallback" not in flags:
        yield "dla_only", True
    if signed := [item.lower() for item in _items(flags, "tacticSources")]:
        yield (
            "tactic_sources",
            tuple(one for one in get_args(TacticSource) if f"-{one}" not in signed),
        )


def _mib(text: str) -> float:
    if not (size := re.fullmatch(r"(\d+(?:\.\d*)?)(?:([bkmg])(?:i?b)?)?", text.lower())):
        raise ValueError(f"{text!r} is no size of memory. Give a number of MiB")
    return float(size[1]) * _MIB[size[2] or ""]


def _formats(flags: Mapping[str, str], flag: str) -> Iterator[str]:
    """Yield the formats of the tensors that are bound in FP16 or INT8."""
    for item in _items(flags, flag):
        kind, _, layouts = item.lower().rpartition(":")  # TensorRT 11 takes no type here
        layout = layouts.partition("+")[0]
        if kind in ("fp16", "int8") or (not kind and layout != "chw"):
            if (layout := "linear" if layout == "chw" else layout) in get_args(IoFormat):
                yield layout
            else:
                _log.warning("The plan leaves out the format %s, which no search tries.", item)
