"""From a log's many fallback warnings to their few causes."""

import functools
import re
from collections.abc import Sequence

from dlasplit.explain.records import Cause
from dlasplit.explain.wording import rule_of
from dlasplit_workers.parsers.fallbacks import Fallback

_CONSTANT = re.compile(r"\[Constant\]$|Constant[_\d]*(?:_output_0)?$")
_BROADCAST = re.compile(r"ONNXTRT_Broadcast|\(Unnamed Layer\* \d+\) \[Shuffle\]$")
_HARMLESS = "constants, which TensorRT always calls unsupported"

_FIXES = {
    _HARMLESS: "None is needed: a layer that reads one still runs on the DLA.",
    r"AVG Reduce": "Use AveragePool, in steps with windows up to 8.",
    r"DIV ElementWise": "Multiply by the reciprocal, or use JetPack 6.1 or later on Orin.",
    r"MatMul is unsupported": "The DLA multiplies only by a constant. Leave attention on the GPU.",
    r"concatenation on the C": "Join along the channels, or after the network.",
    r"4 dimension": "Keep the tensor in NxCxHxW form.",
    r"exceeds maximum allowed size": "Keep H and W apart, or split the tensor.",
    r"reshape layers directly": "Put another layer between them, or split and join in 4-D form.",
    r"subgraphs per DLA core": "The layers are not at fault. Mend the causes that cut the graph.",
    r"FP16 and Int8": "Build with --fp16 or --int8.",
    r"cannot run in INT8": "Calibrate the model, and strip any Q/DQ nodes.",
    r"dynamic shapes|same min, max": "Export the model with fixed shapes.",
    r"[Bb]atch size": "Use a smaller batch, and keep it the same throughout.",
    r"CBUF|too large": "Run it in INT8, use a smaller input, or split the layer.",
}


def causes_of(fallbacks: Sequence[Fallback]) -> tuple[Cause, ...]:
    """Those with most layers first, and the harmless last."""
    harmless = constants_among(fallbacks)
    grouped: dict[str, list[tuple[str, str]]] = {}
    for fallback in {one.layer: one for one in fallbacks}.values():
        reason = _HARMLESS if fallback.layer in harmless else _reason(fallback)
        grouped.setdefault(rule_of(reason), []).append((fallback.layer, reason))
    causes = (_cause(members[0][1], [name for name, _ in members]) for members in grouped.values())
    return tuple(sorted(causes, key=lambda cause: (cause.harmless, -len(cause.layers))))


def constants_among(fallbacks: Sequence[Fallback]) -> set[str]:
    """The constants, and the shuffles that the parser puts behind them to broadcast them."""
    found, follows_one = set(), False
    for layer, stage, kind, _ in fallbacks:
        is_constant = kind == "CONSTANT" or (not kind and bool(_CONSTANT.search(layer)))
        if stage == "layer" and (is_constant or (follows_one and _BROADCAST.match(layer))):
            found.add(layer)
        follows_one = is_constant
    return found


def _reason(fallback: Fallback) -> str:
    kind = f"{fallback.kind.lower().replace('_', ' ')} " if fallback.kind else ""
    return fallback.reason or f"TensorRT refuses these {kind}layers, and gives no reason"


def _cause(reason: str, layers: list[str]) -> Cause:
    return Cause(
        reason=reason, fix=_fix(reason), layers=tuple(layers), harmless=reason == _HARMLESS
    )


@functools.lru_cache(maxsize=1024)
def _fix(reason: str) -> str | None:
    return next((fix for words, fix in _FIXES.items() if re.search(words, reason)), None)
