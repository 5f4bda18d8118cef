"""Real outputs for an engine's first run, from ONNX Runtime, where the setting `computes` is on.

The buffers are read and written as NvInfer.h describes each format, without the strides that the
engine reports. So a caller that packs by wrong strides gets wrong outputs, as on a board.
"""

from pathlib import Path

import numpy as np

from . import _api

IS_ON = _api._SETTINGS.get("computes", False)

_VECTORS = {"CHW16": 16, "CHW32": 32, "DLA_HWC4": 4}


def source_of(network):
    """What an engine must hold in order to compute."""
    ends = network._inputs + network._outputs
    return {
        "model": Path(network._source).read_bytes().hex(),
        "scales": {t.name: t._range / 127 for t in ends if t._range and t.dtype.name == "INT8"},
    }


def compute(source, engine, buffers):
    import onnxruntime

    inputs = {}
    for name, (_, shape, form) in engine["inputs"].items():
        values = buffers[name].take(_places(shape, form, buffers[name].itemsize), mode="wrap")
        widened = values.astype(np.float32) * source["scales"].get(name, 1)
        inputs[name] = values if _api.IS_STRONG else widened
    session = onnxruntime.InferenceSession(bytes.fromhex(source["model"]))
    for name, values in zip(engine["outputs"], session.run(list(engine["outputs"]), inputs)):
        if name in source["scales"]:
            values = np.clip(np.rint(values / source["scales"][name]), -128, 127)
        _, shape, form = engine["outputs"][name]
        places = _places(shape, form, buffers[name].itemsize)
        buffers[name].put(places, values.astype(buffers[name].dtype), mode="wrap")


def _places(shape, form, element_bytes):
    """The index in the buffer of each element of the tensor."""
    if form == "LINEAR":
        return np.arange(np.prod(shape)).reshape(shape)
    (_, channels, height, width), vector = shape, _VECTORS.get(form, 1)
    if form.startswith("DLA"):
        width += -width % (64 // vector // element_bytes)
    n, c, h, w = np.indices(shape)
    plane = n * -(-channels // vector) + c // vector
    return ((plane * height + h) * width + w) * vector + c % vector
