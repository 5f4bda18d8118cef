"""Where a tensor's values lie in memory in each I/O format, as NvInfer.h describes them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dlasplit_spaces.plan import BYTES_PER_ELEMENT, IoFormat, Port

PADDED_FORMATS: frozenset[IoFormat] = frozenset({"dla_linear", "dla_hwc4"})
"""The I/O formats that only the DLA has. Their rows are padded."""

_LANES = {"chw16": 16, "chw32": 32, "dla_hwc4": 4}


class Layout(NamedTuple):
    """The memory of an NxCxHxW tensor, whose channels lie side by side in vectors."""

    lanes: int
    """The number of channels in a vector. The last vector is filled up with zeros."""

    strides: tuple[int, int, int, int]
    """The bytes from one image, one group of channels, one row and one vector to the next."""

    bytes: int


def layout_of(port: Port, shape: Sequence[int], chip: str | None) -> Layout:
    """Return the layout of a tensor in a port's type and format, on this chip."""
    batch, channels, height, width = shape
    is_grey = (port.format, channels) == ("dla_hwc4", 1)
    lanes = 1 if is_grey else _LANES.get(port.format, 1)
    vector = lanes * BYTES_PER_ELEMENT[port.type]
    row = width * vector
    if port.format in PADDED_FORMATS:
        alignment = 32 if (port.format, chip) == ("dla_hwc4", "xavier") else 64
        row = math.ceil(row / alignment) * alignment
    image = math.ceil(channels / lanes) * height * row
    return Layout(lanes, (image, height * row, row, vector), batch * image)
