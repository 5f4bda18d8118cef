"""A board's speeds, and the time that each kind of work takes at those speeds."""

import math
from dataclasses import dataclass, replace

from dlasplit_spaces.plan import Precision


@dataclass(frozen=True, kw_only=True)
class Speeds:
    """A board's sustained rates, in 10^9 multiply-accumulates, bytes or elements a second."""

    gpu_fp16_gmacs: float
    gpu_fp32_gain: float
    gpu_int8_gain: float
    """A gain is a precision's rate over that of FP16."""

    gpu_gbytes: float
    gpu_kernel_ms: float

    dla_fp16_gmacs: float
    dla_int8_gain: float
    dla_tensor_gbytes: float
    dla_weight_gbytes: float
    dla_pointwise_gbytes: float
    dla_shuffle_gelements: float
    dla_layer_ms: float
    dla_subgraph_ms: float

    transfer_gbytes: float
    transfer_ms: float

    def scaled(self, *, gpu: float, dla: float, memory: float) -> "Speeds":
        """Return the speeds of this chip at other peak rates, each given as a ratio."""
        return replace(
            self,
            gpu_fp16_gmacs=self.gpu_fp16_gmacs * gpu,
            gpu_gbytes=self.gpu_gbytes * memory,
            # Repacking is bound by the GPU's cores as much as by memory.
            transfer_gbytes=self.transfer_gbytes * min(gpu, memory),
            # One DLA draws a fraction of what the memory gives, so its own clock sets its pace.
            dla_fp16_gmacs=self.dla_fp16_gmacs * dla,
            dla_tensor_gbytes=self.dla_tensor_gbytes * dla,
            dla_weight_gbytes=self.dla_weight_gbytes * dla,
            dla_pointwise_gbytes=self.dla_pointwise_gbytes * dla,
            dla_shuffle_gelements=self.dla_shuffle_gelements * dla,
            dla_layer_ms=self.dla_layer_ms / dla,
        )


@dataclass(frozen=True)
class Kernel:
    """One launch on the GPU."""

    precision: Precision
    macs: int
    bytes: int
    shape_factor: float
    """How much slower this particular shape is than the roofline says."""

    def ms(self, speeds: Speeds) -> float:
        gain = {"fp32": speeds.gpu_fp32_gain, "fp16": 1, "int8": speeds.gpu_int8_gain}
        computing = self.macs / (speeds.gpu_fp16_gmacs * gain[self.precision])
        moving = self.bytes / speeds.gpu_gbytes
        return speeds.gpu_kernel_ms + self.shape_factor * _overlap(computing, moving) / _NS_PER_MS


@dataclass(frozen=True, kw_only=True)
class DlaLayer:
    """One fused layer inside a DLA subgraph."""

    precision: Precision
    tensor_bytes: int
    shape_factor: float
    macs: int = 0
    weight_bytes: int = 0
    pointwise_bytes: int = 0
    """The bytes that take a separate pass through the pointwise unit."""

    shuffled: int = 0
    """The number of elements that are visited one by one, across the DLA's layout."""

    def ms(self, speeds: Speeds) -> float:
        gain = speeds.dla_int8_gain if self.precision == "int8" else 1
        computing = self.macs / (speeds.dla_fp16_gmacs * gain)
        moving = (
            self.tensor_bytes / speeds.dla_tensor_gbytes
            + self.weight_bytes / speeds.dla_weight_gbytes
        )
        passes = (
            self.pointwise_bytes / speeds.dla_pointwise_gbytes
            + self.shuffled / speeds.dla_shuffle_gelements
        )
        busy_ns = _overlap(computing, moving) + passes
        return speeds.dla_layer_ms + self.shape_factor * busy_ns / _NS_PER_MS


@dataclass(frozen=True)
class Transfer:
    """The GPU's work to repack a tensor to or from the DLA's layout."""

    bytes: int
    shape_factor: float

    def ms(self, speeds: Speeds) -> float:
        return (
            speeds.transfer_ms
            + self.shape_factor * self.bytes / speeds.transfer_gbytes / _NS_PER_MS
        )


@dataclass(frozen=True)
class Launch:
    """The fixed work of submitting a subgraph to the DLA and awaiting its end."""

    def ms(self, speeds: Speeds) -> float:
        return speeds.dla_subgraph_ms


@dataclass(frozen=True)
class Free:
    """An operation that takes no time, such as another view of the same memory."""

    def ms(self, speeds: Speeds) -> float:
        return 0.0


Work = Kernel | DlaLayer | Transfer | Launch | Free

_NS_PER_MS = 1e6


def _overlap(computing: float, moving: float) -> float:
    """Return a smooth maximum: the longer of the two times, and more where they are close."""
    return math.hypot(computing, moving)
