"""Choosing the build options to search: those that the user, board and runtime all allow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, get_args

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.plan import BuildOptions, IoFormat, IoType, Offers
from dlasplit_spaces.runtimes import IO_SUPPORT, IoSupport, Runtime
from dlasplit_spaces.space.definition import BuildSection
from dlasplit_spaces.space.engine_parameters import INPUTS, OPTIONS, OUTPUTS, PLAIN
from dlasplit_spaces.space.records import SearchSpace

_Item = TypeVar("_Item", bound=str)

USUAL_LEVEL, _HIGHEST_LEVEL = 3, 5


def with_options(
    space: SearchSpace, asked: BuildSection, offers: Offers, runtime: Runtime | None
) -> SearchSpace:
    """Return the space with its fixed build options, and an engine parameter for each open one.

    Raises `InputError` if the space file asks for an option that the board does not support.
    """
    _check(asked, offers, has_sparse_weights=bool(space.graph.sparse))
    given = {field: values for field in OPTIONS.values() if (values := getattr(asked, field))}
    tried = {**_worth_trying(space, offers), **given}
    parameters = {
        name: tuple(dict.fromkeys(map(str, tried[field])))
        for name, field in OPTIONS.items()
        if len(set(tried.get(field, ()))) > 1
    }
    formats, types, *_ = io_support(asked, runtime)
    if asked.io_formats and (lacking := set(asked.io_formats) - set(offers.io_formats)):
        raise _unsatisfiable("io_formats", f"this board has no {min(lacking)}")
    for side, barred in (INPUTS, None), (OUTPUTS, "dla_hwc4"):
        usable = [name for name in formats if name in offers.io_formats and name != barred]
        if usable and types:
            parameters[side] = (PLAIN, *usable)
    options = BuildOptions(
        tactic_sources=asked.tactic_sources,
        workspace_mib=asked.workspace_mib,
        adjust_for_dla=any(offers.adjust_for_dla[:1]),
    )
    options = replace(options, **{field: values[0] for field, values in given.items()})
    return replace(space, options=options, engine_parameters=parameters, io_types=types)


def io_support(asked: BuildSection, runtime: Runtime | None) -> IoSupport:
    """Return the I/O formats and types to search: none, unless the user names some or a runtime."""
    is_asked = asked.io_formats or asked.io_types
    if runtime:
        supported = IO_SUPPORT[runtime]
    elif is_asked:
        supported = IO_SUPPORT["python"]
    else:
        supported = IoSupport()
    return IoSupport(
        _within(get_args(IoFormat), asked.io_formats, supported.formats, runtime),
        _within(get_args(IoType), asked.io_types, supported.types, runtime),
    )


def _within(
    every: Sequence[_Item],
    asked: Sequence[_Item] | None,
    supported: Sequence[_Item],
    runtime: str | None,
) -> tuple[_Item, ...]:
    """Return the values asked for, or by default all supported ones, in the order of `every`."""
    if beyond := [name for name in asked or () if name not in supported]:
        raise InputError(
            f"The space file asks for I/O in {beyond[0]}, which {runtime} cannot take. "
            "Leave that out, or give another --for."
        )
    return tuple(name for name in every if name in (supported if asked is None else asked))


def _worth_trying(space: SearchSpace, offers: Offers) -> Mapping[str, Sequence[Any]]:
    """Return the values to try for each option that the space file leaves open.

    Half of the SRAM is tried because that is one core's fair share where two cores share it.
    """
    usual_kib, half_kib = BuildOptions().dla_sram_kib, offers.most_dla_sram_kib // 2
    return {
        "sparse_weights": (False, offers.sparse_weights and bool(space.graph.sparse)),
        "dla_sram_kib": (usual_kib, max(usual_kib, half_kib)),
        "optimization_level": (USUAL_LEVEL, _HIGHEST_LEVEL) if offers.optimization_level else (),
        "adjust_for_dla": offers.adjust_for_dla,
    }


def _check(asked: BuildSection, offers: Offers, *, has_sparse_weights: bool) -> None:
    if asked.optimization_level and not offers.optimization_level:
        raise _unsatisfiable(
            "optimization_level", "that takes a real board with TensorRT 8.6 or later"
        )
    if max(asked.dla_sram_kib or (0,)) > (most := offers.most_dla_sram_kib):
        why = f"this board's DLA has {most} KiB" if most else "that takes a real board with a DLA"
        raise _unsatisfiable("dla_sram_kib", why)
    if any(asked.adjust_for_dla or ()) and not offers.adjust_for_dla:
        raise _unsatisfiable("adjust_for_dla", "that takes a DLA under TensorRT 11")
    if any(asked.sparse_weights or ()):
        if not offers.sparse_weights:
            raise _unsatisfiable("sparse_weights", "that takes an Orin, or a GPU from Ampere on")
        if not has_sparse_weights:
            raise _unsatisfiable("sparse_weights", "no layer has two zeros in every four weights")


def _unsatisfiable(key: str, why: str) -> InputError:
    return InputError(f"The space file's {key} cannot be kept: {why}. Change it, or leave it out.")
