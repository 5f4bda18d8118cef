"""Small models made in code, and the shared real exports where they are at hand."""

import hashlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_workers.board import Workload
from tests.support.exports import filled

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"


def shared(name):
    """Return the path of a file in the shared data, which is kept beside the checkout.

    The test is skipped if there is no `shared` folder at all. If the folder is there and lacks the
    file, the test fails, so that a renamed file cannot silently turn a test off.
    """
    if not SHARED_DATA.parent.exists():
        pytest.skip(f"there is no shared folder beside the checkout to hold {name}")
    path = SHARED_DATA / name
    if not path.exists():
        pytest.fail(f"{SHARED_DATA} lacks {name}")
    return path


def real_export(name):
    """Return one of the shared real exports, with its emptied weights filled with seeded noise."""
    return filled(shared(f"models/{name}.skeleton"))


def classifier(blocks=2, size=64, batch=1):
    """Return a small ResNet. The DLA takes all of it but the global pool and the Flatten."""
    net = OnnxBuilder()
    net.scope = "/stem"
    x = net.op("Relu", net.conv(net.input("images", batch, 3, size, size), 64, 3, stride=2))
    for block in range(blocks):
        net.scope = f"/block{block}"
        y = net.conv(net.op("Relu", net.conv(x, 64, 3)), 64, 3)
        x = net.op("Relu", net.op("Add", y, x))
    net.scope = "/head"
    return net.model(net.dense(net.op("Flatten", net.op("GlobalAveragePool", x)), 10))


def resnet18(batch=1):
    """Return ResNet-18 as PyTorch exports it, with seeded noise for weights."""
    net = OnnxBuilder()
    net.scope = "/stem"
    x = net.conv(net.input("images", batch, 3, 224, 224), 64, 7, stride=2)
    x = net.max_pool(net.op("Relu", x), 3, stride=2)
    for stage, channels in enumerate((64, 128, 256, 512), start=1):
        for block in range(2):
            net.scope = f"/layer{stage}.{block}"
            stride = 2 if stage > 1 and block == 0 else 1
            y = net.conv(net.op("Relu", net.conv(x, channels, 3, stride)), channels, 3)
            x = net.op("Relu", net.op("Add", y, net.conv(x, channels, 1, 2) if stride > 1 else x))
    net.scope = "/head"
    return net.model(net.dense(net.op("Flatten", net.op("GlobalAveragePool", x)), 1000))


def as_default_export(model, first_number=0):
    """Change a classifier that was made in code to what PyTorch's default exporter writes.

    That is opset 20, a mean whose axes are an input, numbered nodes, and modules as metadata.
    """
    model.opset_import[0].version, model.ir_version = 20, 10
    for number, node in enumerate(model.graph.node, first_number):
        if node.op_type in ("GlobalAveragePool", "Flatten"):
            is_pool = node.op_type == "GlobalAveragePool"
            node.op_type, values = ("ReduceMean", [-1, -2]) if is_pool else ("Reshape", [0, -1])
            node.input.append(f"val_{number}")
            model.graph.initializer.append(from_array(np.array(values), node.input[1]))
        module = node.name.split("/")[1]
        namespace = f": models.Net/{module}: models.Block/operation: aten.operation.default"
        node.metadata_props.add(key="namespace", value=namespace)
        node.name = f"node_{node.op_type}_{number}"
    return model


def gate():
    """Return a squeeze-and-excitation gate in opset 18.

    Its shapes still broadcast if the mean is misread as one over all axes.
    """
    net = OnnxBuilder()
    y = net.conv(net.input("x", 1, 8, 16, 16), 8, 3)
    model = net.model(
        net.op("Mul", y, net.op("Sigmoid", net.op("ReduceMean", y, net.constant([-1, -2]))))
    )
    model.opset_import[0].version = 18
    return model


def save(model, folder, name="source.onnx"):
    path = Path(folder) / name
    onnx.save(model, path)
    return path


def workload_of(model, folder, **settings):
    """Prepare a model in `folder`, as a study would."""
    target = Path(folder) / "model.onnx"
    graph = prepare(save(model, folder), target)
    digest = hashlib.sha256(target.read_bytes()).hexdigest()
    return Workload(graph=graph, model=target, model_sha256=digest, **settings)
