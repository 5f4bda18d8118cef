"""The build options that each chip and release of TensorRT has."""

from typing import get_args

from dlasplit_spaces.dla.targets import Chip, Target
from dlasplit_spaces.plan import IoFormat, Offers

CHIPS: dict[tuple[int, int], Chip] = {(7, 2): "xavier", (8, 7): "orin"}
"""The chip for each compute capability of the GPU, which a container cannot hide."""

_SRAM_KIB = {"orin": 1024, "xavier": 4096}
_AMPERE = (8, 0)


def offers_of(target: Target, capability: tuple[int, int], *, has_dla: bool) -> Offers:
    """Return the build options of this chip and TensorRT, given the GPU's compute capability."""
    return Offers(
        io_formats=tuple(name for name in get_args(IoFormat) if has_dla or "dla" not in name),
        optimization_level=target.tensorrt >= (8, 6),
        most_dla_sram_kib=_SRAM_KIB[target.chip] if has_dla else 0,
        sparse_weights=capability >= _AMPERE,
    )
