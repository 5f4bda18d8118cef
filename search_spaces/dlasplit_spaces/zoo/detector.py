"""A single-stage detector with random weights: python -m dlasplit_spaces.zoo.detector FILE

It has the makings of a real one: a cross-stage backbone, pyramid pooling, a top-down neck and three
heads. Its self-attention block and its decoding cannot run on the DLA.
"""

import sys
from pathlib import Path

import onnx

from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder

SIZE = 512
CLASSES = 20


def detector() -> onnx.ModelProto:
    net = OnnxBuilder()
    net.scope = "/stem"
    x = _unit(net, net.input("images", 1, 3, SIZE, SIZE), 24, 3, stride=2)
    features = []
    for stage, channels in enumerate((48, 96, 192, 384), start=1):
        net.scope = f"/backbone/stage{stage}"
        x = _cross_stage(net, _unit(net, x, channels, 3, stride=2))
        features.append(x)
    net.scope = "/backbone/pyramid"
    x = _pyramid_pool(net, x)
    net.scope = "/attention"
    levels = [_attention(net, x, side=SIZE // 32)]
    for level, skip in ((4, features[2]), (3, features[1])):
        net.scope = f"/neck/p{level}"
        merged = net.concat(net.upsample(levels[-1]), skip)
        levels.append(_unit(net, _unit(net, merged, net.channels[skip]), net.channels[skip], 3))
    predictions = []
    for level, x in zip((5, 4, 3), levels, strict=True):
        net.scope = f"/head/p{level}"
        predictions.append(net.conv(_unit(net, x, 96, 3), 4 + CLASSES))
    net.scope = "/decode"
    rows = net.concat(*(net.reshape(x, 1, 4 + CLASSES, -1) for x in predictions), axis=2)
    boxes, scores = net.split(rows, (4, CLASSES))
    return net.model(net.op("Mul", boxes, net.constant(float(SIZE))), net.op("Sigmoid", scores))


def _unit(net: OnnxBuilder, x: str, channels: int, kernel: int = 1, stride: int = 1) -> str:
    return net.silu(net.conv(x, channels, kernel, stride))


def _cross_stage(net: OnnxBuilder, x: str) -> str:
    channels = net.channels[x]
    kept, worked = (_unit(net, x, channels // 2) for _ in range(2))
    residual = _unit(net, _unit(net, worked, channels // 2), channels // 2, 3)
    return _unit(net, net.concat(kept, net.op("Add", worked, residual)), channels)


def _pyramid_pool(net: OnnxBuilder, x: str) -> str:
    pooled = [_unit(net, x, net.channels[x] // 2)]
    for _ in range(3):
        pooled.append(net.max_pool(pooled[-1], 5, 1))
    return _unit(net, net.concat(*pooled), net.channels[x])


def _attention(net: OnnxBuilder, x: str, side: int) -> str:
    channels = net.channels[x]
    query, key, value = (
        net.reshape(net.conv(x, width), 1, width, side * side) for width in (64, 64, channels)
    )
    scores = net.op("MatMul", net.op("Transpose", key, perm=[0, 2, 1]), query)
    weights = net.op("Softmax", net.op("Mul", scores, net.constant(64**-0.5)), axis=1)
    mixed = net.reshape(net.op("MatMul", value, weights), 1, channels, side, side)
    return net.op("Add", x, net.conv(mixed, channels))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).write_bytes(detector().SerializeToString())
