"""A small anchor-free detector, whose head decodes its boxes as YOLOv8's does."""

import numpy as np

from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder


def decoded(net, maps, sizes, *, batch=1, classes=3, bins=4):
    """Return boxes and scores for all positions. Each map is half as large as the one before."""
    flat = [
        net.reshape(
            net.concat(net.conv(x, 4 * bins), net.conv(x, classes)), batch, 4 * bins + classes, -1
        )
        for x in maps
    ]
    sides, scores = net.split(net.concat(*flat, axis=2), [4 * bins, classes])
    sides = net.op("Transpose", net.reshape(sides, batch, 4, bins, -1), perm=[0, 2, 1, 3])
    steps = net.constant(np.arange(bins, dtype=float).reshape(1, bins, 1, 1))
    sides = net.reshape(net.op("Conv", net.op("Softmax", sides, axis=1), steps), batch, 4, -1)
    near, far = net.split(sides, [2, 2])
    cells = [np.mgrid[:height, :width][::-1].reshape(2, -1) + 0.5 for height, width in sizes]
    anchors = net.constant(np.concatenate(cells, axis=1)[None])
    first, last = net.op("Sub", anchors, near), net.op("Add", anchors, far)
    centres = net.op("Div", net.op("Add", first, last), net.constant(2.0))
    strides = np.concatenate([np.full(h * w, 4.0 * 2**n) for n, (h, w) in enumerate(sizes)])
    boxes = net.op(
        "Mul", net.concat(centres, net.op("Sub", last, first)), net.constant(strides[None])
    )
    return net.concat(boxes, net.op("Sigmoid", scores))


def small_yolo(size=64, *, is_channels_last=False):
    """Return a detector with two levels. Channels-last, it starts with nodes that the DLA lacks."""
    net = OnnxBuilder()
    if is_channels_last:
        x = net.op("Transpose", net.input("images", 1, size, size, 3), perm=[0, 3, 1, 2])
        x = net.op("Erf", x)
        net.channels[x] = 3
    else:
        x = net.input("images", 1, 3, size, size)
    net.scope = "/body"
    maps = [net.op("Relu", net.conv(x, 32, 3, stride=2))]
    for _ in range(2):
        maps.append(net.op("Relu", net.conv(maps[-1], 32, 3, stride=2)))
    net.scope = "/head"
    return net.model(decoded(net, maps[1:], [(size // 4,) * 2, (size // 8,) * 2]))
