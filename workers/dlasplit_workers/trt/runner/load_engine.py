"""Run a TensorRT engine on NumPy arrays, on the DLA core of your choice.

    from load_engine import Engine

    with Engine("model.engine", dla_core=1) as engine:
        outputs = engine({"images": batch})

As a script, it checks an engine against the bundle's sample:

    python3 load_engine.py [ENGINE] [--dla-core N]

It needs TensorRT 8.5 or later, NumPy and the CUDA driver. A model whose ends were cut off needs
ONNX Runtime too.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib
import json
import os
import runpy
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt
from numpy.lib.stride_tricks import as_strided

# TensorRT keeps the first logger that it is given for as long as the process lives.
_LOGGER = trt.Logger(trt.Logger.WARNING)

# `trt.nptype` of TensorRT 8.5 fails under NumPy 1.24 and later.
_NUMPY_NAMES = {"FLOAT": "float32", "HALF": "float16"}

_BUNDLE = Path(__file__).parent


class EngineError(RuntimeError):
    """TensorRT or CUDA could not do what was asked."""


class Cuda:
    """The CUDA driver, in the first GPU's primary context, which TensorRT uses too."""

    def __init__(self) -> None:
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise EngineError(f"The CUDA driver cannot be loaded ({error}).") from error
        self.device, self._context = c_int(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(self.device), 0)
        self.call("cuDevicePrimaryCtxRetain", byref(self._context), self.device)
        self.enter()

    def enter(self) -> None:
        """Make the context the calling thread's."""
        self.call("cuCtxSetCurrent", self._context)

    def call(self, function: str, *arguments: Any) -> None:
        """Call a function of the driver, and raise `EngineError` if it fails."""
        status = getattr(self._driver, function)(*arguments)
        if status:
            name = c_char_p()
            self._driver.cuGetErrorName(status, byref(name))
            raise EngineError(f"{function} failed with {(name.value or b'%d' % status).decode()}.")

    def create(self, function: str) -> c_void_p:
        """Return a new stream or event, made by the function with this name."""
        handle = c_void_p()
        self.call(function, byref(handle), 0)
        return handle


class Layout:
    """The positions of a tensor's elements in a format that pads rows or vectorizes channels.

    The strides count vectors of `width` elements, which run along `axis`.
    """

    def __init__(self, shape: Any, strides: Any, axis: int, width: int) -> None:
        self._shape, self._strides = tuple(shape), tuple(strides)
        self._axis, self._width = (axis, width) if axis >= 0 else (0, 1)
        self.size = self._width * max(
            n * step for n, step in zip(self._lane_shape(0), self._strides)
        )

    def lanes(self, packed: Any, plain: Any) -> Iterator[tuple[Any, Any]]:
        """Yield views of the same elements in both arrays, one pair for each index in a vector."""
        steps = [stride * self._width * packed.itemsize for stride in self._strides]
        for lane in range(min(self._width, self._shape[self._axis])):
            picked = (slice(None),) * self._axis + (slice(lane, None, self._width),)
            yield as_strided(packed[lane:], self._lane_shape(lane), steps), plain[picked]

    def _lane_shape(self, lane: int) -> list[int]:
        shape = list(self._shape)
        shape[self._axis] = len(range(lane, shape[self._axis], self._width))
        return shape


class Tensor(trt.IOutputAllocator):  # type: ignore[misc]
    """An input or output, with device memory that stays in place, as the DLA requires."""

    def __init__(self, cuda: Cuda, shape: Any, dtype: Any) -> None:
        trt.IOutputAllocator.__init__(self)
        self.shape = tuple(shape)
        self.dtype = np.dtype(_NUMPY_NAMES.get(dtype.name, dtype.name.lower()))
        self.layout: Layout | None = None
        self.scale: float | None = None
        self.address = c_uint64()
        self._cuda = cuda
        self._size = 0

    def blank(self) -> Any:
        """Return an array of zeros as large as the engine's buffer."""
        return np.zeros(self.layout.size if self.layout else self.shape, self.dtype)

    def pack(self, array: Any) -> Any:
        """Convert an array with the model's own values and shape to the engine's buffer."""
        if self.scale:
            array = np.clip(np.rint(np.asarray(array, np.float32) / self.scale), -128, 127)
        plain = np.asarray(array, self.dtype, order="C")
        if not self.layout:
            return plain
        packed = self.blank()
        for target, source in self.layout.lanes(packed, plain):
            target[...] = source
        return packed

    def unpack(self, packed: Any) -> Any:
        """Convert the engine's buffer to an array with the model's own values and shape."""
        plain = packed
        if self.layout:
            plain = np.empty(self.shape, self.dtype)
            for source, target in self.layout.lanes(packed, plain):
                target[...] = source
        if self.scale:
            return plain.astype(np.float32) * self.scale
        return plain.astype(np.float32) if self.dtype == np.float16 else plain

    def reserve(self, size: int) -> int:
        """Make sure of `size` bytes of device memory, and return their address."""
        if size > self._size or not self._size:
            self.free()
            self._cuda.call("cuMemAlloc_v2", byref(self.address), c_size_t(max(size, 1)))
            self._size = max(size, 1)
        return self.address.value

    def free(self) -> None:
        if self._size:
            self._size = 0
            self._cuda.call("cuMemFree_v2", self.address)

    # TensorRT calls these two for an output whose shape depends on the data, such as an NMS's.
    def reallocate_output(self, name: str, memory: Any, size: int, alignment: int) -> int:
        return self.reserve(size)

    def notify_shape(self, name: str, shape: Any) -> None:
        self.shape = tuple(shape)


class End:
    """The part of a model that was cut off before or after its engine. It runs on the CPU."""

    def __init__(self, path: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        try:
            onnxruntime = importlib.import_module("onnxruntime")
        except ImportError as error:
            raise EngineError(
                f"{path.name} runs in ONNX Runtime. Run `pip install onnxruntime`, or call the "
                "engine's `infer` and do that part yourself."
            ) from error
        self._session = onnxruntime.InferenceSession(
            path.read_bytes(), providers=["CPUExecutionProvider"]
        )
        self.seconds = 0.0
        """How long the last call took."""

    def __call__(self, values: Mapping[str, Any]) -> dict[str, Any]:
        start, given = time.perf_counter(), {}
        for tensor in self._session.get_inputs():
            dtype = np.float32 if tensor.type == "tensor(float)" else None
            given[tensor.name] = np.asarray(values[tensor.name], dtype)
        results = self._session.run(None, given)
        self.seconds = time.perf_counter() - start
        return dict(zip((tensor.name for tensor in self._session.get_outputs()), results))


class Engine:
    """A loaded engine. Call it with its inputs by name, from one thread at a time.

    Arrays have the model's own shapes and values, whatever the engine's types and formats.
    `scales` are those of its INT8 inputs and outputs, and `plugins` the libraries that it needs. By
    default, both are as in the bundle's plan.json.

    If the model's ends were cut off, a call runs them too, and `infer` runs the engine alone.
    """

    def __init__(
        self,
        path: str | Path,
        dla_core: int = 0,
        *,
        scales: Mapping[str, float] | None = None,
        plugins: Iterable[str] | None = None,
        logger: Any = _LOGGER,
    ) -> None:
        self._folder, plan = _plan_of(Path(path))
        if scales is None:
            scales = {
                port["tensor"]: port["scale"] for port in plan.get("options", {}).get("io", ())
            }
        load_plugins(plan.get("plugins", ()) if plugins is None else plugins)
        self._cut = plan.get("ends")
        self.ends: dict[str, End] = {}
        self._scales = scales
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.cuda = Cuda()
        trt.init_libnvinfer_plugins(logger, "")
        self._runtime = trt.Runtime(logger)
        cores = self._runtime.num_DLA_cores
        if not 0 <= dla_core < max(cores, 1):
            raise ValueError(f"There is no DLA core {dla_core}: this board has {cores}.")
        if cores:
            self._runtime.DLA_core = dla_core  # it has no effect once the engine is loaded
        self.engine = self._runtime.deserialize_cuda_engine(_without_header(path))
        if self.engine is None:
            raise EngineError(
                f"TensorRT {trt.__version__} cannot load {path}. An engine runs only on the kind "
                f"of board and the TensorRT that built it: run build_engine.py --out {path} here."
            )
        self.context = self.engine.create_execution_context()
        if self.context is None:
            raise EngineError(f"TensorRT cannot start {path}. Free some memory, or the DLA core.")
        self.stream = self.cuda.create("cuStreamCreate")
        try:
            for index in range(self.engine.num_io_tensors):
                self._bind(self.engine.get_tensor_name(index))
        except BaseException:
            self.close()
            raise

    def _bind(self, name: str) -> None:
        """Describe an input or output, and give it device memory."""
        shape, dtype = self.context.get_tensor_shape(name), self.engine.get_tensor_dtype(name)
        tensor = Tensor(self.cuda, shape, dtype)
        is_input = self.engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
        tensors = self.inputs if is_input else self.outputs
        tensors[name] = tensor
        if -1 in tensor.shape:
            self.context.set_output_allocator(name, tensor)
            return
        if tensor.dtype == np.int8:
            tensor.scale = self._scales.get(name)
        if self.engine.get_tensor_format(name) != trt.TensorFormat.LINEAR:
            tensor.layout = Layout(
                shape,
                self.context.get_tensor_strides(name),
                self.engine.get_tensor_vectorized_dim(name),
                self.engine.get_tensor_components_per_element(name),
            )
        self.context.set_tensor_address(name, tensor.reserve(tensor.blank().nbytes))

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        if not self._cut:
            return self.infer(inputs)
        if set(inputs) != set(self._cut["inputs"]):
            raise ValueError(f"The model takes {self._cut['inputs']}, not {list(inputs)}.")
        values = {**inputs, **self._run_end("before", inputs)}
        values.update(self.infer({name: values[name] for name in self.inputs}))
        values.update(self._run_end("after", values))
        return {name: values[name] for name in self._cut["outputs"]}

    def _run_end(self, side: str, values: Mapping[str, Any]) -> dict[str, Any]:
        if self._cut[side] and side not in self.ends:
            self.ends[side] = End(self._folder / self._cut[side])
        return self.ends[side](values) if side in self.ends else {}

    def infer(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Run the engine alone, on its own `inputs`."""
        if self.context is None:
            raise EngineError("The engine is closed. Call it inside its `with` block.")
        if set(inputs) != set(self.inputs):
            raise ValueError(f"The engine takes {list(self.inputs)}, not {list(inputs)}.")
        self.cuda.enter()
        for name, tensor in self.inputs.items():
            if (shape := np.shape(inputs[name])) != tensor.shape:
                raise ValueError(f"{name!r} must have shape {tensor.shape}, not {shape}.")
            if tensor.dtype == np.int8 and not tensor.scale and _is_float(inputs[name]):
                raise ValueError(f"{name!r} is INT8. Give `scales`, or keep plan.json beside it.")
            array = tensor.pack(inputs[name])
            data, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
            self.cuda.call("cuMemcpyHtoD_v2", tensor.address, data, size)
        self.enqueue()
        self.cuda.call("cuStreamSynchronize", self.stream)
        outputs = {}
        for name, tensor in self.outputs.items():
            array = tensor.blank()
            data, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
            self.cuda.call("cuMemcpyDtoH_v2", data, tensor.address, size)
            outputs[name] = tensor.unpack(array)
        return outputs

    def verify(self, bundle: str | Path = _BUNDLE) -> float:
        """Return the drift from FP32 on the bundle's sample. Raises if it is too large."""
        file = Path(bundle, "sample.npz")
        if not file.exists():
            raise EngineError(f"There is no {file}. A search that is given samples exports one.")
        with np.load(file) as sample:
            names = self._cut["inputs"] if self._cut else self.inputs
            outputs = self({name: sample[f"input/{name}"] for name in names})
            expected = {name: sample[f"expected/{name}"] for name in outputs}
            sections = {name: sample.get(f"sections/{name}", [0]) for name in outputs}
            max_drift = float(sample["most_drift"])
            has_tail = "has_tail" in sample
        measures = runpy.run_path(str(Path(bundle, "drift.py")))
        if constant := measures["constant_outputs"](outputs, expected):
            raise EngineError(
                f"The outputs are wrong: {constant[0]!r} has one value throughout. Check that the "
                "engine is this bundle's, or search on this board."
            )
        if has_tail:
            drift = float(measures["unordered_drift"](outputs, expected))
        else:
            drift = float(measures["drift"](outputs, expected, sections))
        if drift > max_drift:
            raise EngineError(
                f"The outputs are wrong: their drift is {drift:.3g}, and should be under "
                f"{max_drift:.3g}. Check that the engine is this bundle's, or search on this board."
            )
        return drift

    def enqueue(self) -> None:
        """Start one inference on `stream`, with the inputs that are on the device."""
        if not self.context.execute_async_v3(self.stream.value):
            raise EngineError("TensorRT could not run the engine. Its log says why.")

    def close(self) -> None:
        if self.context is not None:
            self.cuda.enter()
            self.context = None  # each of these three must go before the next
            self.engine = None
            self._runtime = None
            for tensor in (*self.inputs.values(), *self.outputs.values()):
                tensor.free()
            self.cuda.call("cuStreamDestroy_v2", self.stream)

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def load_plugins(libraries: Iterable[str]) -> None:
    """Load plugin libraries, which register their plugins with TensorRT as they are loaded."""
    for library in libraries:
        try:
            ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise EngineError(f"The plugin library cannot be loaded: {error}.") from error


def _plan_of(engine: Path) -> tuple[Path, Any]:
    """Return the folder and the contents of the plan.json beside the engine or this script."""
    for plan in (engine.with_name("plan.json"), _BUNDLE / "plan.json"):
        if plan.exists():
            return plan.parent, json.loads(plan.read_bytes())
    return _BUNDLE, {}


def _is_float(array: Any) -> bool:
    return bool(np.asarray(array).dtype.kind == "f")


def _without_header(path: str | Path) -> bytes:
    """Read an engine, without the length and the JSON that Ultralytics puts before one."""
    data = Path(path).read_bytes()
    end = 4 + int.from_bytes(data[:4], "little")
    return data[end:] if data[4:5] == b"{" and data[end - 1 : end] == b"}" else data


def main() -> None:
    parser = argparse.ArgumentParser(description="Check an engine against the bundle's sample.")
    parser.add_argument("engine", nargs="?", type=Path, default=_BUNDLE / "model.engine")
    parser.add_argument("--dla-core", type=int, default=0, metavar="N")
    arguments = parser.parse_args()
    try:
        with Engine(arguments.engine, arguments.dla_core) as engine:
            print(f"The outputs are right: their drift from FP32 is {engine.verify():.3g}.")
            if engine.ends:
                engine.verify()  # the first run of an end is slower
                ms = 1000 * sum(end.seconds for end in engine.ends.values())
                print(f"The model's ends take {ms:.3f} ms on this CPU.")
    except (EngineError, OSError, ValueError) as error:
        sys.exit(f"load_engine.py: {error}")


if __name__ == "__main__":
    main()
