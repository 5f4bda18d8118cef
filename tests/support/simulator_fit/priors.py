"""The prior on a chip's speeds: round guesses from its published peak rates."""

from typing import NamedTuple

from dlasplit_spaces.dla.targets import Chip
from dlasplit_workers.simulator.roofline import Speeds


class Peaks(NamedTuple):
    """Dense rates of an AGX module, in 10^9 multiply-accumulates or bytes a second."""

    gpu_fp16: float
    gpu_fp32: float
    dla_fp16: float
    dla_int8: float
    memory: float


PEAKS: dict[Chip, Peaks] = {
    # FP32 is TF32 here. The DLA has no published FP16 peak: this is twice what a probe reached.
    "orin": Peaks(gpu_fp16=21250, gpu_fp32=10625, dla_fp16=600, dla_int8=13125, memory=204.8),
    "xavier": Peaks(gpu_fp16=5500, gpu_fp32=700, dla_fp16=1400, dla_int8=2850, memory=136.5),
}


def guess(chip: Chip) -> Speeds:
    """Return the speeds to expect of a chip before any timing is seen."""
    peaks = PEAKS[chip]
    return Speeds(
        gpu_fp16_gmacs=peaks.gpu_fp16 / 2,
        gpu_fp32_gain=peaks.gpu_fp32 / peaks.gpu_fp16,
        gpu_int8_gain=2,
        gpu_gbytes=peaks.memory / 2,
        gpu_kernel_ms=0.005,
        dla_fp16_gmacs=peaks.dla_fp16 / 2,
        dla_int8_gain=peaks.dla_int8 / peaks.dla_fp16,
        dla_tensor_gbytes=peaks.memory / 4,
        dla_weight_gbytes=peaks.memory / 4,
        dla_pointwise_gbytes=peaks.memory / 4,
        dla_shuffle_gelements=1,
        dla_layer_ms=0.005,
        dla_subgraph_ms=0.1,
        transfer_gbytes=peaks.memory / 4,
        transfer_ms=0.01,
    )
