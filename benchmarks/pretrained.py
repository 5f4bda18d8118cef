"""A trained ResNet-18, and photographs to run it on. Both are downloaded, and neither is kept here.

The weights are timm's `resnet18.a1_in1k` (Apache 2.0), from Hugging Face. The photographs are
those that come with scikit-image, which credits each one in `skimage.data`.
"""

import random
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder

# The search calibrates and checks on the SEEN photographs. The FRESH ones are held out.
SEEN = (
    *("astronaut.png", "coffee.png", "motorcycle_left.png", "hubble_deep_field.jpg"),
    *("grass.png", "brick.png", "coins.png", "ihc.png"),
)
FRESH = ("chelsea.png", "rocket.jpg", "camera.png", "retina.jpg", "gravel.png", "clock_motion.png")


def resnet18(batch: int) -> onnx.ModelProto:
    """Download the trained weights, and return ResNet-18 as an ONNX model."""
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    net = OnnxBuilder()

    def conv(x: str, name: str, norm: str, stride: int = 1) -> str:
        """Add a convolution with its batch norm folded in, as exporters do."""
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        kernel = weights[f"{name}.weight"] * gain[:, None, None, None]
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        window = {"strides": [stride] * 2, "pads": [kernel.shape[-1] // 2] * 4}
        return net.op("Conv", x, net.constant(kernel), net.constant(bias), **window)

    net.scope = "/stem"
    x = conv(net.input("images", batch, 3, 224, 224), "conv1", "bn1", stride=2)
    x = net.max_pool(net.op("Relu", x), 3, stride=2)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        net.scope = f"/{block}"
        shrinks = f"{block}.downsample.0.weight" in weights
        y = net.op("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = conv(y, f"{block}.conv2", f"{block}.bn2")
        if shrinks:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride=2)
        x = net.op("Relu", net.op("Add", y, x))
    net.scope = "/head"
    x = net.op("Flatten", net.op("GlobalAveragePool", x))
    head = net.constant(weights["fc.weight"]), net.constant(weights["fc.bias"])
    return net.model(net.op("Gemm", x, *head, transB=1))


def write_crops(photographs: Sequence[str], count: int, folder: Path) -> Path:
    """Write seeded square crops of 40% to 100% of the shorter side, half of them mirrored."""
    rng = random.Random(count)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        with Image.open(
            str(files("skimage") / "data" / photographs[number % len(photographs)])
        ) as photo:
            side = round(min(photo.size) * rng.uniform(0.4, 1))
            left, top = (rng.randint(0, length - side) for length in photo.size)
            crop = photo.crop((left, top, left + side, top + side)).resize((256, 256))
        (ImageOps.mirror(crop) if number % 2 else crop).save(
            folder / f"{number:03d}.jpg", quality=92
        )
    return folder
