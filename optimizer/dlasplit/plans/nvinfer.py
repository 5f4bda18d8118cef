"""Reading a plan from the config of DeepStream's nvinfer, as a key file or as YAML."""

import re

from dlasplit.plans.records import GivenPlan, Rule, default_choice
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.plan import CHOICE_NAMED, Precision

NETWORK_MODES: dict[Precision, int] = {"int8": 1, "fp16": 2, "fp32": 0}
"""nvinfer's number for the lowest precision that it may use, from the lowest up."""

_SECTION = re.compile(r"(?m)^[ \t]*\[property\]|^property:")
_UNESCAPED = {"n": "\n", "r": "\r", "t": "\t", "s": " "}


def is_nvinfer(text: str) -> bool:
    return bool(_SECTION.search(text))


def read_nvinfer(text: str, source: str) -> GivenPlan:
    """Return the plan that nvinfer would build from this config."""
    keys = _properties(text)
    modes = {str(number): precision for precision, number in NETWORK_MODES.items()}
    if not (lowest := modes.get(_number(keys.get("network-mode", "0")))):
        raise InputError(f"{source}: network-mode is {keys['network-mode']!r}. Give 0, 1 or 2.")
    has_dla = _number(keys.get("enable-dla", "0")).lower() in ("1", "true")
    default = default_choice(lowest, has_dla=has_dla)
    rules = []
    for escaped in re.findall(r"(?:\\.|[^;\\])+", keys.get("layer-device-precision", "")):
        item = re.sub(r"\\(.)", lambda found: _UNESCAPED.get(found[1], found[1]), escaped.strip())
        name, *words = item.rsplit(":", 2)
        if words[:1] == ["int32"] or not item:
            continue
        if not (choice := CHOICE_NAMED.get(":".join(reversed(words)).lower())):
            raise InputError(
                f"{source}: layer-device-precision has {item!r}. Write NAME:fp16:gpu, with fp32, "
                "fp16 or int8, and gpu or dla. The DLA has no FP32."
            )
        rules.append(Rule(name=name, device=choice.device, precision=choice.precision))
    workspace = _number(keys.get("workspace-size", ""))
    options = {"workspace_mib": int(workspace)} if workspace.isdecimal() else {}
    return GivenPlan(source=source, default=default, rules=rules, options=options)


def _properties(text: str) -> dict[str, str]:
    """Return the keys of the section `property`. Of one that is given twice, the later holds."""
    section = re.split(r"(?m)^(?:[ \t]*\[|[\w-]+:[ \t]*$)", _SECTION.split(text, 1)[1], maxsplit=1)
    pairs = re.findall(r"(?m)^[ \t]*([\w-]+)[ \t]*[=:][ \t]*(.*)$", section[0])
    return {key: _unquoted(value.strip()) for key, value in pairs}


def _unquoted(value: str) -> str:
    """Return a value without YAML's quotes, and without a comment after them."""
    return quoted[2] if (quoted := re.fullmatch(r"""(["'])(.*)\1\s*(#.*)?""", value)) else value


def _number(value: str) -> str:
    return value.partition("#")[0].strip()
