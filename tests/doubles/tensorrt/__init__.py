"""A stand-in for TensorRT's bindings and the CUDA driver. It computes nothing, and its times are
made up. `tests/support/tensorrt.py` sets it up.

It has only the names that the real bindings of its version have, and like the real builder it
ignores or refuses requests that lack their flags.
"""

from . import _api, _builder, _callbacks, _cuda, _network, _runtime

if _api.FAULT == "no-tensorrt":
    raise ModuleNotFoundError("No module named 'tensorrt'")

__version__ = _api.VERSION
_cuda.install()

_SHORT_TYPES = {"float32": "FLOAT", "float16": "HALF", "int8": "INT8"}


def __getattr__(name):
    if name in _api.LISTED:
        if name in _SHORT_TYPES:
            return _api.enum("DataType")[_SHORT_TYPES[name]]
        if isinstance(_api.LISTED[name], dict):
            return _api.enum(name)
        for module in (_builder, _callbacks, _network, _runtime):
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'tensorrt' has no attribute {name!r}")
