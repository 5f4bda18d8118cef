"""Running an engine.

Every element of its outputs is the first element of its first input, unless `_computing` is on.
"""

import json

import numpy as np

from . import _api, _computing, _cuda
from ._api import Listed, enum, note
from ._callbacks import checked, say

_NUMPY = {"FLOAT": "f4", "HALF": "f2", "INT8": "i1", "INT32": "i4", "BOOL": "?"}
_PROFILER_SLOWDOWN = 1.25
_COLD_RUNS = 3
_VECTORS = {"CHW16": 16, "CHW32": 32, "DLA_HWC4": 4}
_ROW_BYTES = 64
_DATA_DEPENDENT_SIZE = 3


class Runtime(Listed):
    num_DLA_cores = _api.DLA_CORES

    def __init__(self, logger):
        self._logger = logger
        self.DLA_core = -1

    def deserialize_cuda_engine(self, data):
        try:
            engine = json.loads(data)
        except ValueError:
            engine = {}
        if engine.get("version") != _api.VERSION:
            say(self._logger, "ERROR", "1: Error Code 1: Serialization (Magic tag does not match)")
            return None
        note("load", core=self.DLA_core)
        return ICudaEngine(engine, self._logger)


class ICudaEngine(Listed):
    def __init__(self, engine, logger):
        self._engine, self._logger = engine, logger
        self._source = engine["layers"][0].pop("source", None) if engine["layers"] else None
        self._tensors = {**engine["inputs"], **engine["outputs"]}
        self._fill(num_io_tensors=len(self._tensors))

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_dtype(self, name):
        return enum("DataType")[self._tensors[name][0]]

    def get_tensor_format(self, name):
        return enum("TensorFormat")[self._tensors[name][2]]

    def get_tensor_vectorized_dim(self, name):
        return 1 if self._tensors[name][2] in _VECTORS else -1

    def get_tensor_components_per_element(self, name):
        return _VECTORS.get(self._tensors[name][2], -1)

    def get_tensor_mode(self, name):
        return enum("TensorIOMode")["INPUT" if name in self._engine["inputs"] else "OUTPUT"]

    def create_execution_context(self):
        return IExecutionContext(self)

    def create_engine_inspector(self):
        return EngineInspector(self._engine)


class EngineInspector(Listed):
    def __init__(self, engine):
        self._engine = engine

    def get_engine_information(self, format):
        layers = self._engine["layers"]
        if not self._engine["detailed"] or format.name != "JSON":
            return json.dumps({"Layers": [layer["Name"] for layer in layers]})
        text = json.dumps({"Layers": layers})
        return text.replace('\\"', '"') if _api.FAULT == "unescaped" else text


class IExecutionContext(Listed):
    def __init__(self, engine):
        self._owner, self._addresses, self._allocators, self._runs = engine, {}, {}, 0
        self.profiler = None

    def get_tensor_shape(self, name):
        return tuple(self._owner._tensors[name][1])

    def get_tensor_strides(self, name):
        kind, (_, channels, rows, columns), form = self._owner._tensors[name]
        width = _VECTORS.get(form, 1)
        if form.startswith("DLA") and _api.FAULT != "unpadded-strides":
            columns += -columns % (_ROW_BYTES // width // np.dtype(_NUMPY[kind]).itemsize)
        return -(-channels // width) * rows * columns, rows * columns, columns, 1

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return True

    def set_output_allocator(self, name, allocator):
        self._allocators[name] = checked(allocator)
        return True

    def execute_async_v3(self, stream_handle):
        engine = self._owner._engine
        _api.break_down("run")
        unbound = self._owner._tensors.keys() - self._addresses.keys() - self._allocators.keys()
        if unbound or _api.FAULT == "run-error":
            say(self._owner._logger, "ERROR", "1: Error Code 1: Cuda Runtime (launch failure)")
            return False
        if not self._owner._source:
            first = self._array(next(iter(engine["inputs"])))[0]
            for name in engine["outputs"]:
                self._array(name)[:] = first
        elif not self._runs:  # the later runs are only timed
            buffers = {name: self._array(name) for name in self._owner._tensors}
            _computing.compute(self._owner._source, engine, buffers)
        self._runs += 1
        slowdown = _PROFILER_SLOWDOWN if self.profiler else 3 if self._runs <= _COLD_RUNS else 1
        for layer in engine["layers"]:
            _cuda.streams[stream_handle] += layer["ms"] * slowdown
            if self.profiler:
                checked(self.profiler).report_layer_time(layer["Name"], layer["ms"] * slowdown)
        return True

    def _array(self, name):
        kind, shape, form = self._owner._tensors[name]
        shape = [_DATA_DEPENDENT_SIZE if size < 0 else size for size in shape]
        count, address = int(np.prod(shape)), self._addresses.get(name)
        if form != "LINEAR":
            count = shape[0] * self.get_tensor_strides(name)[0] * _VECTORS.get(form, 1)
        if allocator := self._allocators.get(name):
            size = count * np.dtype(_NUMPY[kind]).itemsize
            address = allocator.reallocate_output(name, None, size, 256)
            allocator.notify_shape(name, shape)
        return np.frombuffer(_cuda.memory[address], _NUMPY[kind], count)
