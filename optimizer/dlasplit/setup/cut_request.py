"""Deciding whether a search cuts the model's ends off, and whether it tries the DLA alone."""

from typing import NamedTuple

from dlasplit.goal import Goal
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.plan import NATIVE_FORMATS
from dlasplit_spaces.runtimes import IO_SUPPORT, Runtime, check_takes_dla_only
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.space.options import io_support


class CutRequest(NamedTuple):
    """What a search wants beyond the variants that keep the model's interface and may fall back."""

    may_cut: bool
    tries_dla_only: bool

    is_dla_only: bool
    """Whether nothing else will do."""


def cut_request(goal: Goal, definition: SpaceDefinition, runtime: Runtime | None) -> CutRequest:
    """Decide on the variants, or raise `InputError` if the runtime could not use their engines.

    A search for the least GPU or transfer time tries the DLA alone wherever the runtime allows it.
    """
    may_cut = definition.cut_ends or (goal.is_dla_only and definition.cut_ends is None)
    formats = set(io_support(definition.build, runtime).formats) & set(NATIVE_FORMATS)
    has_formats = bool(formats - {"dla_hwc4"})  # which no output can have
    if goal.is_dla_only:
        check_takes_dla_only(runtime)
    if may_cut and runtime and not IO_SUPPORT[runtime].can_run_ends:
        able = ", ".join(name for name, support in IO_SUPPORT.items() if support.can_run_ends)
        raise InputError(
            f"{runtime} cannot take an engine without its ends. Leave `cut_ends` out, or give "
            f"--for one of {able}."
        )
    if goal.is_dla_only and not has_formats:
        raise InputError(
            "--dla-only needs the DLA's own I/O formats, and the space file's io_formats has none "
            "for the outputs. Add chw16 and chw32, or dla_linear."
        )
    tries = goal.is_dla_only or (has_formats and goal.minimize in ("gpu-time", "transfer"))
    return CutRequest(bool(may_cut), tries, goal.is_dla_only)
