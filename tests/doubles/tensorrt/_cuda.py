"""The CUDA driver, behind its real C signatures, so that a narrow pointer or size shows."""

import ctypes
import threading
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from types import SimpleNamespace

from . import _api

_ERRORS = {1: b"CUDA_ERROR_INVALID_VALUE", 2: b"CUDA_ERROR_OUT_OF_MEMORY"}
_ERRORS.update({100: b"CUDA_ERROR_NO_DEVICE", 201: b"CUDA_ERROR_INVALID_CONTEXT"})
_HANDLE = 0x7F00_0000_0000  # too wide for a C int

memory = {}
streams = {}
"""Each stream's clock, in milliseconds."""

_events = {}
_thread = threading.local()
_driver = SimpleNamespace()


def install():
    real = ctypes.CDLL
    ctypes.CDLL = lambda name, *rest, **options: (
        _driver if name == "libcuda.so.1" else real(name, *rest, **options)
    )


def has_gpu():
    return _api.FAULT != "no-gpu" and not (_api.FOLDER / "gpu-lost").exists()


def _function(*types, needs_context=True):
    def register(body):
        def guarded(*arguments):
            if needs_context and not getattr(_thread, "current", False):
                return 201
            try:
                return body(*arguments) or 0
            except KeyError:
                return 1

        setattr(_driver, body.__name__, ctypes.CFUNCTYPE(c_int, *types)(guarded))

    return register


@_function(c_uint, needs_context=False)
def cuInit(flags):
    return 0 if has_gpu() else 100


@_function(c_int, POINTER(c_char_p), needs_context=False)
def cuGetErrorName(status, name):
    name[0] = _ERRORS[status]


@_function(POINTER(c_int), c_int, needs_context=False)
def cuDeviceGet(device, ordinal):
    device[0] = ordinal


@_function(c_void_p, c_int, c_int, needs_context=False)
def cuDeviceGetName(buffer, size, device):
    name = b"Test double\0"
    ctypes.memmove(buffer, name, min(size, len(name)))


@_function(POINTER(c_int), c_int, c_int, needs_context=False)
def cuDeviceGetAttribute(value, attribute, device):
    value[0] = {75: 8, 76: 7 if _api.DLA_CORES else 6}[attribute]


@_function(POINTER(c_void_p), c_int, needs_context=False)
def cuDevicePrimaryCtxRetain(context, device):
    context[0] = _HANDLE


@_function(c_void_p, needs_context=False)
def cuCtxSetCurrent(context):
    _thread.current = context == _HANDLE


@_function(POINTER(c_uint64), c_size_t)
def cuMemAlloc_v2(address, size):
    if _api.FAULT == "run-oom" or not size:
        return 2 if size else 1
    block = ctypes.create_string_buffer(size)
    address[0] = ctypes.addressof(block)
    memory[address[0]] = block
    return 0


@_function(c_uint64)
def cuMemFree_v2(address):
    del memory[address]


@_function(c_uint64, c_void_p, c_size_t)
def cuMemcpyHtoD_v2(address, source, size):
    return 1 if size > len(memory[address]) else not ctypes.memmove(address, source, size)


@_function(c_void_p, c_uint64, c_size_t)
def cuMemcpyDtoH_v2(target, address, size):
    return 1 if size > len(memory[address]) else not ctypes.memmove(target, address, size)


@_function(POINTER(c_void_p), c_uint)
def cuStreamCreate(stream, flags):
    stream[0] = max(streams, default=_HANDLE) + 1
    streams[stream[0]] = 0.0


@_function(c_void_p)
def cuStreamSynchronize(stream):
    return stream not in streams


@_function(c_void_p)
def cuStreamDestroy_v2(stream):
    del streams[stream]


@_function(POINTER(c_void_p), c_uint)
def cuEventCreate(event, flags):
    event[0] = _HANDLE + len(_events)
    _events[event[0]] = None


@_function(c_void_p, c_void_p)
def cuEventRecord(event, stream):
    _events[event] = streams[stream]


@_function(c_void_p)
def cuEventSynchronize(event):
    return _events[event] is None


@_function(POINTER(c_float), c_void_p, c_void_p)
def cuEventElapsedTime(elapsed, start, end):
    elapsed[0] = _events[end] - _events[start]
