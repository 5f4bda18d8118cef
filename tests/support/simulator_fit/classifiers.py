"""The classifiers and single layers that have published timings."""

import re

from dlasplit_spaces.graph.records import Graph
from tests.support.simulator_fit.outline import Outline

Shape = tuple[int, ...]

_RESNET_BLOCKS = {34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
_VGG_CONVOLUTIONS = {11: (1, 1, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}

# Channels of the 1x1, of the 3x3 and 5x5 with their reductions before them, and after the pool.
_INCEPTIONS = (
    ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)),
    (
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ),
    ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)),
)


def resnet(depth: int, shape: Shape, *, head: bool = True) -> Graph:
    net = Outline()
    x = net.max_pool(net.relu_conv(net.input("images", *shape), 64, 7, 2), 3, 2)
    for stage, blocks in enumerate(_RESNET_BLOCKS[depth]):
        width = 64 << stage
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            if depth < 50:
                y = net.conv(net.relu_conv(x, width, 3, stride), width, 3)
            else:
                y = net.conv(net.relu_conv(net.relu_conv(x, width), width, 3, stride), 4 * width)
            if net.channels[x] != net.channels[y]:
                x = net.conv(x, net.channels[y], 1, stride)
            x = net.op("Relu", net.op("Add", y, x))
    if head:
        x = net.dense(net.op("Flatten", net.op("GlobalAveragePool", x)), 1000)
    return net.graph(x)


def vgg(depth: int, shape: Shape) -> Graph:
    net = Outline()
    x = net.input("images", *shape)
    for channels, count in zip((64, 128, 256, 512, 512), _VGG_CONVOLUTIONS[depth], strict=True):
        for _ in range(count):
            x = net.relu_conv(x, channels, 3)
        x = net.max_pool(x, 2, 2)
    x = net.reshape(x, shape[0], 512 * 7 * 7)
    for _ in range(2):
        x = net.op("Relu", net.dense(x, 4096))
    return net.graph(net.dense(x, 1000))


def googlenet(shape: Shape) -> Graph:
    """Return Caffe's GoogLeNet, with one node for each of its 141 layers and in their order."""
    net = Outline()
    x = net.max_pool(net.relu_conv(net.input("images", *shape), 64, 7, 2), 3, 2)
    x = net.relu_conv(net.relu_conv(net.op("LRN", x, size=5), 64), 192, 3)
    x = net.op("LRN", x, size=5)
    for stage in _INCEPTIONS:
        x = net.max_pool(x, 3, 2)
        for pointwise, to_three, three, to_five, five, pooled in stage:
            x = net.concat(
                net.relu_conv(x, pointwise),
                net.relu_conv(net.relu_conv(x, to_three), three, 3),
                net.relu_conv(net.relu_conv(x, to_five), five, 5),
                net.relu_conv(net.max_pool(x, 3, 1), pooled),
            )
    x = net.conv(net.op("AveragePool", x, kernel_shape=[7, 7]), 1000)
    return net.graph(net.op("Softmax", x, axis=1))


def single_layer(description: str, shape: Shape) -> Graph:
    """Return one layer with a ReLU behind it.

    The description is like `Conv2d(3,64,k3,s1)`, `DWConv(32,k3,s1)` or `FC(512,1000)`.
    """
    net = Outline()
    x = net.input("x", *shape)
    numbers = [int(digits) for digits in re.findall(r"\d+", description.partition("(")[2])]
    if "FC(" in description:
        y = net.dense(x, numbers[1])
    else:
        channels, kernel, stride = numbers[-3:]
        y = net.conv(x, channels, kernel, stride, channels if "DWConv(" in description else 1)
    return net.graph(net.op("Relu", y))
