"""Write a robot's three models, with random weights, and their scenario into a folder.

Usage: python -m dlasplit_spaces.zoo.robot FOLDER
"""

import sys
from pathlib import Path

import onnx

from dlasplit_spaces.zoo.detector import detector
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder

SCENARIO = """\
version: 1
models:
  - {name: detector, model: detector.onnx, fps: 60, deadline_ms: 6}
  - {name: segmenter, model: segmenter.onnx, fps: 30}
  - {name: reid, model: reid.onnx, shape: 8x3x256x128, fps: 60}
"""


def segmenter() -> onnx.ModelProto:
    """Return a small U-Net that scores 21 classes at a quarter of the image's size."""
    net = OnnxBuilder()
    levels = [net.input("images", 1, 3, 512, 1024)]
    for channels in (32, 64, 128, 256):
        x = net.op("Relu", net.conv(levels[-1], channels, 3, stride=2))
        levels.append(net.op("Relu", net.conv(x, channels, 3)))
    x = levels[-1]
    for skip in levels[-2:1:-1]:
        x = net.op("Relu", net.conv(net.concat(net.upsample(x), skip), net.channels[skip], 3))
    return net.model(net.conv(x, 21))


def reid() -> onnx.ModelProto:
    """Return a small ResNet that gives an embedding for each crop of a batch of any size."""
    net = OnnxBuilder()
    x = net.input("crops", "batch", 3, 256, 128)
    for channels in (32, 64, 128, 256):
        x = net.op("Relu", net.conv(x, channels, 3, stride=2))
        y = net.conv(net.op("Relu", net.conv(x, channels, 3)), channels, 3)
        x = net.op("Relu", net.op("Add", y, x))
    return net.model(net.dense(net.op("Flatten", net.op("GlobalAveragePool", x)), 128))


def write_robot(folder: Path) -> None:
    for make in (detector, segmenter, reid):
        onnx.save(make(), folder / f"{make.__name__}.onnx")
    (folder / "robot.yaml").write_text(SCENARIO)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_robot(Path(sys.argv[1]))
