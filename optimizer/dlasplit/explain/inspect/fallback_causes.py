"""Grouping a log's many fallback warnings into their few causes, each with a fix."""

import functools
import re
from collections.abc import Sequence

from dlasplit.explain.records import Cause
from dlasplit.explain.wording import rule_of
from dlasplit_spaces.dla import fixes
from dlasplit_spaces.plan import RewriteName
from dlasplit_workers.advice.setup import Setup
from dlasplit_workers.parsers.fallbacks import Fallback

_CONSTANT = re.compile(r"\[Constant\]$|Constant[_\d]*(?:_output_0)?$")
_BROADCAST = re.compile(r"ONNXTRT_Broadcast|\(Unnamed Layer\* \d+\) \[Shuffle\]$")
_CONSTANTS_REASON = "constants, which TensorRT always calls unsupported"
_CONSTANTS_FIX = "None is needed: a layer that reads one still runs on the DLA."

_SHAPE_LAYER = re.compile(r"Shape|Gather|Concat|Slice|Cast|Range|Squeeze|Unsqueeze")
_NO_PRECISION = "DLA only supports FP16 and Int8"
_INTEGERS_FIX = (
    "These layers work on integers, mostly to compute shapes. Export the model with fixed shapes "
    "and fold its constants, as `dlasplit rewrite --skip all` does."
)


def _with_rewrite(fix: str, rewrite: RewriteName) -> str:
    """Name a rewrite beside a fix. A log does not show whether it fits every layer."""
    return f"{fix} `dlasplit check` shows where the `{rewrite}` rewrite does this for you."


_FIXES = {
    r"AVG Reduce": _with_rewrite(
        "For a mean over channels, use a 1x1 Conv. For one over H and W: " + fixes.POOL_IN_STEPS,
        "global-pool",
    ),
    r"DIV ElementWise": _with_rewrite("Multiply by a constant's reciprocal.", "division"),
    r"POW ElementWise": "Write a square as a Mul of the tensor by itself.",
    r"ActivationType = (k?HARD_SIGMOID)": _with_rewrite(
        "Write it as a scale, a shift and a Clip.", "hard-activation"
    ),
    r"ActivationType = k?LEAKY_RELU": "Use JetPack 5.1 or later.",
    r"ActivationType = ": fixes.OTHER_ACTIVATION,
    r"padding in the range of \[0-0\]": _with_rewrite(fixes.CROP_RESULT, "deconvolution"),
    r"MatMul is unsupported": "The DLA multiplies only by a constant. Leave attention on the GPU.",
    r"concatenation on the C": fixes.JOIN_CHANNELS,
    r"Concatenation on DLA requires at least two": "Remove the node.",
    r"4 dimension": fixes.RANK_4,
    r"exceeds maximum allowed size": fixes.SPLIT_DIMENSION,
    r"reshape layers directly": fixes.SEPARATE_RESHAPE,
    r"subgraphs per DLA core": "The layers are not at fault. Fix the causes that cut the graph.",
    r"cannot run in INT8": "Calibrate the model, and strip any Q/DQ nodes.",
    r"dynamic shape|same min, max": fixes.FIXED_SHAPES,
    r"combined volume except for CHW": f"TensorRT counts all axes before CxHxW. {fixes.RANK_4}",
    r"[Bb]atch size": "Use a smaller batch, and keep it the same throughout.",
    r"CBUF|too large": fixes.SMALLER_LAYER,
}
"""The fix for each of TensorRT's reasons, by a regular expression. The first match counts."""


def causes_of(fallbacks: Sequence[Fallback], setup: Setup) -> tuple[Cause, ...]:
    """Return the causes of the fallbacks: the one with most layers first, and constants last."""
    constants = constants_among(fallbacks)
    latest = {fallback.layer: fallback for fallback in fallbacks}
    by_rule: dict[str, list[Fallback]] = {}
    for layer, fallback in latest.items():
        if layer not in constants:
            by_rule.setdefault(rule_of(_reason(fallback)), []).append(fallback)
    causes = [_cause(group, setup) for group in sorted(by_rule.values(), key=len, reverse=True)]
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
    if fallback.reason:
        return fallback.reason
    kind = f"{fallback.kind.lower().replace('_', ' ')} " if fallback.kind else ""
    return f"TensorRT refuses these {kind}layers, and gives no reason"


def _cause(group: Sequence[Fallback], setup: Setup) -> Cause:
    reason, layers = _reason(group[0]), tuple(fallback.layer for fallback in group)
    fix = _precision_fix(layers, setup) if reason == _NO_PRECISION else _fix(reason)
    return Cause(reason=reason, fix=fix, layers=layers)


def _precision_fix(layers: Sequence[str], setup: Setup) -> str:
    """Tell a build that allows neither FP16 nor INT8 from layers that work on integers."""
    may_lack_both = setup.can_add("--fp16") and setup.can_add("--int8")
    has_floats = any("conv" in name.lower() for name in layers)
    if may_lack_both and (has_floats or not any(map(_SHAPE_LAYER.search, layers))):
        return "Build with --fp16 or --int8."
    return _INTEGERS_FIX


@functools.lru_cache(maxsize=1024)
def _fix(reason: str) -> str:
    found = (fix for pattern, fix in _FIXES.items() if re.search(pattern, reason))
    return next(found, fixes.LEAVE_ON_GPU)
