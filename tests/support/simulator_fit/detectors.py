"""The detectors that have published timings."""

from dlasplit_spaces.graph.records import Graph
from tests.support.simulator_fit.outline import Outline

Shape = tuple[int, ...]

YOLO11_FIRST = "/backbone/Conv"
YOLO11_SCORES = "/attention/MatMul"
YOLO11_MAP = "/attention/Transpose_1"
YOLO11_HEAD = "/head/Conv"
"""Nodes of YOLO11n by which published profile rows are found again."""

_BINS = 16


def yolov5s(shape: Shape) -> Graph:
    """Return YOLOv5s with anchors, cut before the decoding.

    Its last three nodes are the output layers.
    """
    net = Outline()
    x = _unit(net, net.input("images", *shape), 32, 6, 2)
    features = []
    for channels, repeats in ((64, 1), (128, 2), (256, 3), (512, 1)):
        x = _c3(net, _unit(net, x, channels, 3, 2), channels, repeats, residual=True)
        features.append(x)
    top = _unit(net, _pyramid_pool(net, x), 256)
    middle = _unit(net, _c3(net, net.concat(net.upsample(top), features[2]), 256), 128)
    levels = [_c3(net, net.concat(net.upsample(middle), features[1]), 128)]
    for skip in (middle, top):
        width = net.channels[skip]
        levels.append(_c3(net, net.concat(_unit(net, levels[-1], width, 3, 2), skip), 2 * width))
    return net.graph(*(net.conv(level, 255) for level in levels))


def yolo11n(shape: Shape, classes: int) -> Graph:
    net = Outline()
    batch, side = shape[0], shape[-1] // 32
    net.scope = "/backbone"
    x = _unit(net, net.input("images", *shape), 16, 3, 2)
    x = _c3k2(net, _unit(net, x, 32, 3, 2), 64, hidden=16)
    p3 = _c3k2(net, _unit(net, x, 64, 3, 2), 128, hidden=32)
    p4 = _c3k2(net, _unit(net, p3, 128, 3, 2), 128, hidden=64, nested=True)
    x = _pyramid_pool(net, _c3k2(net, _unit(net, p4, 256, 3, 2), 256, hidden=128, nested=True))
    net.scope = "/attention"
    kept, x = net.split(_unit(net, x, 256), (128, 128))
    x = net.op("Add", x, _attention(net, x, batch, side))
    x = net.op("Add", x, net.conv(_unit(net, x, 256), 128))
    p5 = _unit(net, net.concat(kept, x), 256)
    net.scope = "/neck"
    p4 = _c3k2(net, net.concat(net.upsample(p5), p4), 128, hidden=64)
    p3 = _c3k2(net, net.concat(net.upsample(p4), p3), 64, hidden=32)
    p4 = _c3k2(net, net.concat(_unit(net, p3, 64, 3, 2), p4), 128, hidden=64)
    p5 = _c3k2(net, net.concat(_unit(net, p4, 128, 3, 2), p5), 256, hidden=128, nested=True)
    net.scope = "/head"
    heads = [_head(net, level, classes) for level in (p3, p4, p5)]
    net.scope = "/decode"
    return net.graph(_decode(net, heads, batch, anchors=side * side * (16 + 4 + 1)))


def _unit(net: Outline, x: str, channels: int, kernel: int = 1, stride: int = 1) -> str:
    """Add a convolution and a SiLU."""
    return net.silu(net.conv(x, channels, kernel, stride))


def _depthwise(net: Outline, x: str) -> str:
    return net.conv(x, net.channels[x], 3, groups=net.channels[x])


def _c3(
    net: Outline,
    x: str,
    channels: int,
    repeats: int = 1,
    *,
    residual: bool = False,
    kernel: int = 1,
) -> str:
    """Add Ultralytics' C3 block."""
    half = channels // 2
    y = _unit(net, x, half)
    for _ in range(repeats):
        worked = _unit(net, _unit(net, y, half, kernel), half, 3)
        y = net.op("Add", y, worked) if residual else worked
    return _unit(net, net.concat(y, _unit(net, x, half)), channels)


def _c3k2(net: Outline, x: str, channels: int, *, hidden: int, nested: bool = False) -> str:
    """Add Ultralytics' C3k2 block."""
    kept, y = net.split(_unit(net, x, 2 * hidden), (hidden, hidden))
    if nested:
        worked = _c3(net, y, hidden, 2, residual=True, kernel=3)
    else:
        worked = net.op("Add", y, _unit(net, _unit(net, y, hidden // 2, 3), hidden, 3))
    return _unit(net, net.concat(kept, y, worked), channels)


def _pyramid_pool(net: Outline, x: str) -> str:
    pooled = [_unit(net, x, net.channels[x] // 2)]
    for _ in range(3):
        pooled.append(net.max_pool(pooled[-1], 5, 1))
    return _unit(net, net.concat(*pooled), net.channels[x])


def _attention(net: Outline, x: str, batch: int, side: int) -> str:
    heads = net.reshape(net.conv(x, 256), batch, 2, 128, side * side)
    query, key, value = net.split(heads, (32, 32, 64), axis=2)
    scores = net.op("MatMul", net.op("Transpose", query, perm=[0, 1, 3, 2]), key)
    weights = net.op("Softmax", net.op("Mul", scores, net.constant(32**-0.5)), axis=3)
    mixed = net.op("MatMul", value, net.op("Transpose", weights, perm=[0, 1, 3, 2]))
    mixed, value = (net.reshape(y, batch, 128, side, side) for y in (mixed, value))
    return net.conv(net.op("Add", mixed, _depthwise(net, value)), 128)


def _head(net: Outline, x: str, classes: int) -> str:
    boxes = net.conv(_unit(net, _unit(net, x, 64, 3), 64, 3), 4 * _BINS)
    for _ in range(2):
        x = _unit(net, net.silu(_depthwise(net, x)), max(64, classes))
    return net.concat(boxes, net.conv(x, classes))


def _decode(net: Outline, heads: list[str], batch: int, anchors: int) -> str:
    width = net.channels[heads[0]]
    rows = net.concat(*(net.reshape(x, batch, width, -1) for x in heads), axis=2)
    bins, scores = net.split(rows, (4 * _BINS, width - 4 * _BINS))
    bins = net.op("Transpose", net.reshape(bins, batch, 4, _BINS, anchors), perm=[0, 2, 1, 3])
    net.channels[bins] = _BINS
    sides = net.reshape(net.conv(net.op("Softmax", bins, axis=1), 1), batch, 4, anchors)
    near, far = net.split(sides, (2, 2))
    low = net.op("Sub", net.weights(1, 2, anchors), near)
    high = net.op("Add", net.weights(1, 2, anchors), far)
    centre = net.op("Div", net.op("Add", low, high), net.constant(2.0))
    boxes = net.op("Mul", net.concat(centre, net.op("Sub", high, low)), net.weights(1, anchors))
    return net.concat(boxes, net.op("Sigmoid", scores))
