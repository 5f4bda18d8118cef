"""Irregular models of any size, with residual blocks, branches and gates that the DLA refuses."""

import random

import onnx

from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder


def large_model(groups: int, seed: int = 0) -> onnx.ModelProto:
    """Return a model with at least that many groups.

    Few groups share a signature, which makes the cost model as large as it gets.
    """
    rng, net = random.Random(seed), OnnxBuilder()
    x, width, made, stage = net.input("images", 1, 3, 512, 512), 0, 0, -1
    while made < groups:
        net.scope = f"/block{made}"
        inner, kernel = rng.randrange(16, 97), rng.choice((1, 3, 3, 5))
        if stage < 4 * made // groups:
            stage, width = stage + 1, width + 32
            x, made = net.op("Relu", net.conv(x, width, 3, stride=2)), made + 1
        elif (kind := rng.random()) < 0.6:
            y = net.conv(net.op("Relu", net.conv(x, inner, kernel)), width, 1)
            x, made = net.op("Relu", net.op("Add", y, x)), made + 2
        elif kind < 0.9:
            left, right = net.silu(net.conv(x, inner, 1)), net.silu(net.conv(x, inner, kernel))
            x, made = net.conv(net.concat(left, right), width, 1), made + 4
        else:
            gate = net.conv(
                net.op("Relu", net.conv(net.op("GlobalAveragePool", x), inner, 1)), width, 1
            )
            x, made = net.op("Mul", x, net.op("Sigmoid", gate)), made + 4
    return net.model(x)
