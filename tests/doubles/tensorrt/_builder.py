"""The builder: which requests it honours, and which it ignores or refuses."""

import json
import os
import time

from . import _api, _compiler, _cuda, _typing
from ._api import Listed, enum, note
from ._callbacks import say
from ._network import INetworkDefinition

_CACHE_MAGIC = f"timings {_api.VERSION}:".encode()
_DLA_KINDS = {"CONVOLUTION", "DECONVOLUTION", "ACTIVATION", "POOLING", "ELEMENTWISE", "SCALE"}
_DLA_KINDS_IN_4D = {"CONCATENATION", "RESIZE", "SLICE", "SHUFFLE", "SOFTMAX"}
_MAX_SUBGRAPHS = 16
_NO_FALLBACK = "2: Error Code 2: Internal Error (Assertion allowGPUFallback failed.)"
_TYPES_OF = {"CHW16": ["HALF"], "CHW32": ["INT8", "FLOAT"]}
_TYPES_OF.update(dict.fromkeys(("DLA_LINEAR", "DLA_HWC4"), ("HALF", "INT8") * bool(_api.DLA_CORES)))


class ITimingCache(Listed):
    def __init__(self, builds):
        self._builds = builds

    def serialize(self):
        return memoryview(_CACHE_MAGIC + b"%d" % self._builds)


class IOptimizationProfile(Listed):
    def set_shape(self, name, least, usual, most):
        assert tuple(least) == tuple(usual) == tuple(most)


class IBuilderConfig(Listed):
    def __init__(self, logger):
        self._logger, self._flags, self._devices, self._cache = logger, set(), {}, None
        self._settings, self._profiles = {}, []
        self.DLA_core = -1
        self.engine_capability = enum("EngineCapability").STANDARD
        self.default_device_type = enum("DeviceType").GPU
        self.profiling_verbosity = enum("ProfilingVerbosity").LAYER_NAMES_ONLY

    def add_optimization_profile(self, profile):
        self._profiles.append(profile)
        return len(self._profiles) - 1

    def set_flag(self, flag):
        self._flags.add(flag.name)

    def set_device_type(self, layer, device):
        self._devices[layer.name] = device.name

    def set_tactic_sources(self, mask):
        self._settings["tactics"] = [s.name for s in enum("TacticSource") if mask >> s.value & 1]
        return True

    def set_memory_pool_limit(self, pool, size):
        self._settings[pool.name] = size

    def create_timing_cache(self, data):
        if data and not data.startswith(_CACHE_MAGIC):
            say(
                self._logger, "ERROR", "Error Code 4: Internal Error (Timing cache header mismatch)"
            )
            return None
        return ITimingCache(int(data[len(_CACHE_MAGIC) :] or 0))

    def set_timing_cache(self, cache, ignore_mismatch):
        self._cache = cache
        return True

    def get_timing_cache(self):
        return self._cache

    def can_run_on_DLA(self, layer):
        if not _api.DLA_CORES or not (_api.IS_STRONG or self._flags & {"FP16", "INT8"}):
            return False
        if _api.IS_STRONG and (reason := _typed_refusal(layer)):
            return self._refuse(layer, reason)
        if layer._kind == "MATRIX_MULTIPLY":
            return layer._inputs[1]._constant
        if layer._kind == "REDUCE":
            return self._refuse(layer, "DLA cores do not support AVG Reduce operation.")
        if layer._kind == "ACTIVATION" and layer._detail == "TANH":
            return self._refuse(layer, "The double's DLA has no Tanh.")  # the rule table's has
        shapes = [tensor.shape for tensor in layer._inputs + layer._outputs]
        if layer._kind in _DLA_KINDS_IN_4D:
            return all(len(shape) == 4 for shape in shapes)
        return layer._kind in _DLA_KINDS and all(max(shape, default=0) <= 8192 for shape in shapes)

    def _refuse(self, layer, reason):
        say(self._logger, "WARNING", f"{layer.name}: {reason}")
        return False


def _typed_refusal(layer):
    is_sum = layer._detail == "SUM" if layer._kind == "ELEMENTWISE" else False
    if is_sum and not layer._is_adjusted and not any(t._constant for t in layer._inputs):
        return "ElementWise SUM requires non-empty inputs"
    is_quantized = any("DequantizeLinear" in tensor.name for tensor in layer._inputs)
    if is_quantized and _api.FAULT in ("no-int8", f"no-int8:{layer.name}"):
        return "The double's DLA takes it in FP16 alone."
    return None


class Builder(Listed):
    num_DLA_cores = _api.DLA_CORES
    platform_has_fast_fp16 = platform_has_fast_int8 = True

    def __init__(self, logger):
        if not _cuda.has_gpu():
            os.abort()
        self._logger = logger

    def create_network(self, flags=0):
        return INetworkDefinition(flags)

    def create_builder_config(self):
        return IBuilderConfig(self._logger)

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        self._note_request(network, config)
        say(self._logger, "VERBOSE", "Tactic: 0x00000000000003e8 Time: 0.0286126")
        say(self._logger, "VERBOSE", f"Original: {len(network._layers)} layers")
        self._time_kernels()
        _api.break_down("build")
        if error := self._objection(network, config):
            say(self._logger, "ERROR", error)
            say(self._logger, "ERROR", "2: Internal Error (Assertion engine != nullptr failed. )")
            return None
        if _api.IS_STRONG:
            _typing.fold_conversions(network)
        seats = self._seat(network, config)
        is_alone = _api.DLA_CORES and "DIRECT_IO" in config._flags
        if is_alone and any(seat.device == "GPU" for seat in seats):
            say(self._logger, "ERROR", _NO_FALLBACK)
            return None
        if config._cache:
            config._cache._builds += 1
        if _is_standalone(config):
            return None if _api.FAULT == "no-loadable" else memoryview(b"a loadable")
        engine = {
            "version": _api.VERSION,
            "detailed": config.profiling_verbosity.name == "DETAILED",
            "layers": _compiler.compile_layers(network, seats, self._logger),
            "inputs": {t.name: _port(t) for t in network._inputs},
            "outputs": {t.name: _port(t) for t in network._outputs},
        }
        return memoryview(json.dumps(engine).encode())

    def _time_kernels(self):
        """With the fault `tuning:SECONDS`, say nothing but lines about kernels for that long."""
        name, _, seconds = _api.FAULT.partition(":")
        for _ in range(int(seconds) * 10 if name == "tuning" else 0):
            say(self._logger, "VERBOSE", "Tactic: 0x00000000000003e8 Time: 0.0286126")
            time.sleep(0.1)

    def _note_request(self, network, config):
        tensors = network._inputs + [layer._outputs[0] for layer in network._layers]
        note(
            "build",
            flags=sorted(config._flags),
            default_device=config.default_device_type.name,
            core=config.DLA_core,
            devices=config._devices,
            precisions={x.name: _asked(x).name for x in network._layers if _asked(x)},
            is_adjusted=network._is_adjusted,
            ranges={tensor.name: tensor._range for tensor in tensors if tensor._range},
            settings=config._settings,
            level=vars(config).get("builder_optimization_level"),
            cached_builds=config._cache and config._cache._builds,
            threads=os.environ.get("OMP_NUM_THREADS"),
        )

    def _objection(self, network, config):
        if network._parser() is None:
            os.abort()  # the weights went with it
        if _api.FAULT == "oom":
            return "2: [virtualMemoryBuffer.cpp::resizePhysical::145] Error Code 2: OutOfMemory"
        depends_on_data = any(layer._kind == "NON_ZERO" for layer in network._layers)
        if _api.MAJOR < 10 and depends_on_data and not config._profiles:
            return "4: Error Code 4: Internal Error (Assertion profile != nullptr failed.)"
        if _api.FAULT == "build-error":
            last = next(x for x in reversed(network._layers) if x._kind == "CONVOLUTION")
            cause = f"Could not find any implementation for node {last.name}."
            return f"10: Error Code 10: Internal Error ({cause})"
        if "INT8" in config._flags and not any(x._outputs[0]._range for x in network._layers):
            return "4: Error Code 4: Internal Error (Calibration failure: no scaling factors.)"
        if _api.IS_STRONG and (error := _typing.objection(network)):
            return error
        for layer in network._layers:
            flag = {"HALF": "FP16", "INT8": "INT8"}.get(_asked(layer) and _asked(layer).name)
            if flag and flag not in config._flags:
                return f"4: Error Code 4: Internal Error ({flag} is set for a layer, not allowed.)"
            if flag and layer._outputs[0].dtype.name not in ("FLOAT", "HALF", "INT8"):
                return f"4: Error Code 4: Internal Error ({layer.name}: cannot use {flag}.)"
        for tensor in network._inputs + network._outputs:
            kind, _, form = _port(tensor)
            lacks_range = kind == "INT8" and not tensor._range and not _api.IS_STRONG
            if kind not in _TYPES_OF.get(form, [kind]) or lacks_range:
                return f"4: Error Code 4: Internal Error ({tensor.name}: no {kind} in {form}.)"
        if _api.DLA_CORES and "DLA" in (config.default_device_type.name, *config._devices.values()):
            if not 0 <= config.DLA_core < _api.DLA_CORES:
                return f"3: Error Code 3: API Usage Error (DLA core {config.DLA_core} is invalid.)"
            ends = network._inputs + network._outputs
            is_native = all(_port(tensor)[2] in _TYPES_OF for tensor in ends)
            if "GPU_FALLBACK" not in config._flags and not (
                is_native and "DIRECT_IO" in config._flags
            ):
                return _NO_FALLBACK
        if _is_standalone(config) and "GPU_FALLBACK" in config._flags:
            return "4: Error Code 4: Internal Error (A standalone loadable has no GPU fallback.)"
        return None

    def _seat(self, network, config):
        """Each working layer with its device and precision. Constants are folded away."""
        seats, subgraphs = [], 0
        for layer in network._layers:
            precision = _precision(layer, config)
            device = config._devices.get(layer.name, config.default_device_type.name)
            if device == "DLA" and _api.DLA_CORES:
                opens = not seats or seats[-1].device != "DLA"
                warning = _fallback(layer, config, precision, subgraphs + opens)
                if warning:
                    say(self._logger, "WARNING", warning)
                    device = "GPU"
                subgraphs += opens and not warning
            else:
                device = "GPU"  # without a DLA, and without a word
            if not layer._outputs[0]._constant:
                seats.append(_compiler.Seat(layer, device, precision))
        return seats


def _is_standalone(config):
    return config.engine_capability.name == "DLA_STANDALONE"


def _port(tensor):
    form = enum("TensorFormat")(tensor.allowed_formats.bit_length() - 1)
    return tensor.dtype.name, tensor.shape, form.name


def _asked(layer):
    return vars(layer)["precision"]


def _precision(layer, config):
    if _api.IS_STRONG:
        return layer._precision
    allowed = ["FLOAT", "HALF"] if "FP16" in config._flags else ["FLOAT"]
    if "INT8" in config._flags and all(t._range for t in layer._inputs + layer._outputs):
        allowed.append("INT8")
    constrained = any(flag.endswith("_PRECISION_CONSTRAINTS") for flag in config._flags)
    if constrained and layer.precision and layer.precision.name in allowed:
        return layer.precision.name
    return allowed[-1]


def _fallback(layer, config, precision, subgraph):
    name = layer.name
    if not config.can_run_on_DLA(layer):
        return (
            f"Layer '{name}' ({layer._kind}): Unsupported on DLA. "
            "Switching this layer's device type to GPU."
        )
    if precision == "FLOAT":
        return (
            f"DLA only supports FP16 and Int8 precision type. Switching {name} device type to GPU."
        )
    if f"refuse:{name}" == _api.FAULT:
        return f"Validation failed for DLA layer: {name}. Switching to GPU fallback."
    if subgraph > _MAX_SUBGRAPHS:
        return f"DLA supports only 16 subgraphs per DLA core. Switching to GPU for layer {name}"
    return None
