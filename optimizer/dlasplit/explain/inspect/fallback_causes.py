"""Grouping a log's many fallback warnings into their few causes, each with a fix."""

import functools
import re
from collections.abc import Sequence

from dlasplit.explain.records import Cause
from dlasplit.explain.wording import rule_of
from dlasplit_workers.parsers.fallbacks import Fallback

_CONSTANT = re.compile(r"\[Constant\]$|Constant[_\d]*(?:_output_0)?$")
_BROADCAST = re.compile(r"ONNXTRT_Broadcast|\(Unnamed Layer\* \d+\) \[Shuffle\]$")
_CONSTANTS_REASON = "constants, which TensorRT always calls unsupported"
_CONSTANTS_FIX = "None is needed: a layer that reads one still runs on the DLA."

_FIXES = {
    r"AVG Reduce": "Use AveragePool, in steps with windows up to 8.",
    r"DIV ElementWise": "Multiply by the reciprocal, or use JetPack 6.1 or later on Orin.",
    r"MatMul is unsupported": "The DLA multiplies only by a constant. Leave attention on the GPU.",
    r"concatenation on the C": "Join along the channels, or after the network.",
    r"4 dimension": "Keep the tensor in NxCxHxW form.",
    r"exceeds maximum allowed size": "Keep H and W apart, or split the tensor.",
    r"reshape layers directly": "Put another layer between them, or split and join in 4-D form.",
    r"subgraphs per DLA core": "The layers are not at fault. Fix the causes that cut the graph.",
    r"FP16 and Int8": "Build with --fp16 or --int8.",
    r"cannot run in INT8": "Calibrate the model, and strip any Q/DQ nodes.",
    r"dynamic shapes|same min, max": "Export the model with fixed shapes.",
    r"[Bb]atch size": "Use a smaller batch, and keep it the same throughout.",
    r"CBUF|too large": "Run it in INT8, use a smaller input, or split the layer.",
}
"""The fix for each of TensorRT's reasons, by a regular expression. The first match counts."""


def causes_of(fallbacks: Sequence[Fallback]) -> tuple[Cause, ...]:
    """Return the causes of the fallbacks: the one with most layers first, and constants last."""
    constants = constants_among(fallbacks)
    latest = {fallback.layer: fallback for fallback in fallbacks}
    by_rule: dict[str, list[Fallback]] = {}
    for layer, fallback in latest.items():
        if layer not in constants:
            by_rule.setdefault(rule_of(_reason(fallback)), []).append(fallback)
    causes = [_cause(group) for group in sorted(by_rule.values(), key=len, reverse=True)]
    if layers := tuple(layer for layer in latest if layer in constants):
        causes.append(
            Cause(reason=_CONSTANTS_REASON, fix=_CONSTANTS_FIX, layers=layers, harmless=True)
        )
    return tuple(causes)


def constants_among(fallbacks: Sequence[Fallback]) -> set[str]:
    """Return the constant layers, and the shuffles that the parser adds to broadcast them."""
    found, follows_constant = set(), False
    for layer, stage, kind, _ in fallbacks:
        is_constant = kind == "CONSTANT" or (not kind and bool(_CONSTANT.search(layer)))
        if stage == "layer" and (is_constant or (follows_constant and _BROADCAST.match(layer))):
            found.add(layer)
        follows_constant = is_constant
    return found


def _reason(fallback: Fallback) -> str:
    kind = f"{fallback.kind.lower().replace('_', ' ')} " if fallback.kind else ""
    return fallback.reason or f"TensorRT refuses these {kind}layers, and gives no reason"


def _cause(group: Sequence[Fallback]) -> Cause:
    reason = _reason(group[0])
    return Cause(
        reason=reason, fix=_fix(reason), layers=tuple(fallback.layer for fallback in group)
    )


@functools.lru_cache(maxsize=1024)
def _fix(reason: str) -> str | None:
    return next((fix for pattern, fix in _FIXES.items() if re.search(pattern, reason)), None)
