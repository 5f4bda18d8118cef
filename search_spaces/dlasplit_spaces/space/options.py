"""Which build options a search tries: those that the user, the board and the runtime all allow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, get_args

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.plan import BuildOptions, IoFormat, IoType, Offers
from dlasplit_spaces.runtimes import REACH, IoSupport, Runtime
from dlasplit_spaces.space.definition import BuildSection
from dlasplit_spaces.space.engine_parameters import INPUTS, OPTIONS, OUTPUTS, PLAIN
from dlasplit_spaces.space.records import SearchSpace

_Item = TypeVar("_Item", bound=str)

_USUAL_LEVEL, _HIGHEST_LEVEL = 3, 5


def with_options(
    space: SearchSpace, asked: BuildSection, offers: Offers, runtime: Runtime | None
) -> SearchSpace:
    _check(asked, offers, has_sparse_weights=bool(space.graph.sparse))
    given = {field: values for field in OPTIONS.values() if (values := getattr(asked, field))}
    tried = {**_worth_trying(space, offers), **given}
    switches = {
        name: tuple(dict.fromkeys(map(str, tried[field])))
        for name, field in OPTIONS.items()
        if len(set(tried.get(field, ()))) > 1
    }
    formats, types = io_support(asked, runtime)
    if asked.io_formats and (lacking := set(asked.io_formats) - set(offers.io_formats)):
        raise _unkept("io_formats", f"this board has no {min(lacking)}")
    for side, barred in (INPUTS, None), (OUTPUTS, "dla_hwc4"):
        usable = [one for one in formats if one in offers.io_formats and one != barred]
        if usable and types:
            switches[side] = (PLAIN, *usable)
    options = BuildOptions(
        tactic_sources=asked.tactic_sources,
        workspace_mib=asked.workspace_mib,
        **{field: values[0] for field, values in given.items()},
    )
    return replace(space, options=options, switches=switches, io_types=types)


def io_support(asked: BuildSection, runtime: Runtime | None) -> IoSupport:
    """Unless the user names a runtime or formats, the engine's I/O stays as the model's is."""
    is_asked = asked.io_formats or asked.io_types
    reach = REACH[runtime] if runtime else REACH["python"] if is_asked else IoSupport()
    return IoSupport(
        _within(get_args(IoFormat), asked.io_formats, reach.formats, runtime),
        _within(get_args(IoType), asked.io_types, reach.types, runtime),
    )


def _within(
    every: Sequence[_Item], asked: Sequence[_Item] | None, able: Sequence[_Item], who: str | None
) -> tuple[_Item, ...]:
    if beyond := [one for one in asked or () if one not in able]:
        raise InputError(
            f"The space file asks for I/O in {beyond[0]}, which {who} cannot take. "
            "Leave that out, or give another --for."
        )
    return tuple(one for one in every if one in (able if asked is None else asked))


def _worth_trying(space: SearchSpace, offers: Offers) -> Mapping[str, Sequence[Any]]:
    """Half of the SRAM is one core's fair part where two share it."""
    usual_kib, half_kib = BuildOptions().dla_sram_kib, offers.most_dla_sram_kib // 2
    return {
        "sparse_weights": (False, offers.sparse_weights and bool(space.graph.sparse)),
        "dla_sram_kib": (usual_kib, max(usual_kib, half_kib)),
        "optimization_level": (_USUAL_LEVEL, _HIGHEST_LEVEL) if offers.optimization_level else (),
    }


def _check(asked: BuildSection, offers: Offers, *, has_sparse_weights: bool) -> None:
    if asked.optimization_level and not offers.optimization_level:
        raise _unkept("optimization_level", "that takes a real board with TensorRT 8.6 or later")
    if max(asked.dla_sram_kib or (0,)) > (most := offers.most_dla_sram_kib):
        why = f"this board's DLA has {most} KiB" if most else "that takes a real board with a DLA"
        raise _unkept("dla_sram_kib", why)
    if any(asked.sparse_weights or ()):
        if not offers.sparse_weights:
            raise _unkept("sparse_weights", "that takes an Orin, or a GPU from Ampere on")
        if not has_sparse_weights:
            raise _unkept("sparse_weights", "no layer has two zeros in every four weights")


def _unkept(key: str, why: str) -> InputError:
    return InputError(f"The space file's {key} cannot be kept: {why}. Change it, or leave it out.")
