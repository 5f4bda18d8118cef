"""Converts between NumPy arrays and the buffers of the loadable that tensors.json describes.

    from packing import pack, unpack
    buffer = pack("images", array)    # bytes to copy to the input's memory
    array = unpack("output", buffer)  # FP32, in the model's own shape and values

It needs only NumPy.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

_DESCRIPTION = json.loads(Path(__file__).with_name("tensors.json").read_bytes())
TENSORS = {tensor["name"]: tensor for tensor in _DESCRIPTION["inputs"] + _DESCRIPTION["outputs"]}


def pack(name: str, array: Any) -> bytes:
    """Return the buffer of a tensor with these values. Its padding is zero."""
    tensor, values = TENSORS[name], np.asarray(array, np.float32)
    if list(values.shape) != tensor["shape"]:
        raise ValueError(f"{name} has the shape {tuple(tensor['shape'])}, not {values.shape}.")
    if tensor["scale"]:
        values = np.clip(np.rint(values / np.float32(tensor["scale"])), -128, 127)
    buffer = bytearray(tensor["bytes"])
    stored = _view(tensor, buffer)
    spare = stored.shape[1] * tensor["lanes"] - values.shape[1]
    stored[...] = np.pad(values, [(0, 0), (0, spare), (0, 0), (0, 0)]).reshape(stored.shape)
    return bytes(buffer)


def unpack(name: str, buffer: Any) -> Any:
    """Return the values in a tensor's buffer."""
    tensor = TENSORS[name]
    batch, channels, height, width = tensor["shape"]
    stored = _view(tensor, buffer).reshape(batch, -1, height, width)[:, :channels]
    return stored.astype(np.float32) * np.float32(tensor["scale"] or 1)


def _view(tensor: dict[str, Any], buffer: Any) -> Any:
    """Return a buffer as an array of images, groups of channels, lanes, rows and columns."""
    batch, channels, height, width = tensor["shape"]
    image, group, row, vector = tensor["strides"]
    dtype, lanes = np.dtype({"fp16": "<f2", "int8": "i1"}[tensor["type"]]), tensor["lanes"]
    shape = batch, -(-channels // lanes), lanes, height, width
    return np.ndarray(shape, dtype, buffer, strides=(image, group, dtype.itemsize, row, vector))
