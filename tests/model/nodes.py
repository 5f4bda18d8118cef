"""Models of one node, for tests of what preparation does to each operator."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from dlasplit_spaces.model.prepare import prepare
from tests.support.models import save

IMAGE = (1, 4, 6, 5)


def floats(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32)


def one_node(op, *constants, opset=20, shape=IMAGE, outputs=1, **attributes):
    """A node called `it`, between two others, that reads a tensor and then the constants.

    `None` leaves an input out, and `...` stands for the tensor once more.
    """
    names, tensors = ["before"], []
    for index, given in enumerate(constants):
        if given is None or given is ...:
            names.append("" if given is None else "before")
            continue
        array = np.asarray(given)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        tensors.append(numpy_helper.from_array(array, f"constant{index}"))
        names.append(tensors[-1].name)
    results = [f"result{index}" for index in range(outputs)]
    nodes = [
        helper.make_node("Neg", ["x"], ["before"], "first"),
        helper.make_node(op, names, results, "it", **attributes),
        *(
            helper.make_node("Concat", [name, name], [f"y_{name}"], f"after_{name}", axis=0)
            for name in results
        ),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
    ends = [helper.make_empty_tensor_value_info(f"y_{name}") for name in results]
    graph = helper.make_graph(nodes, "one", [x], ends, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def prepared(model, folder, tensorrt=(8, 5), shapes=None):
    """Prepare a model for a release of TensorRT, as `source.onnx` and `prepared.onnx`."""
    return prepare(save(model, folder), folder / "prepared.onnx", shapes, lambda: tensorrt)


def assert_same_outputs(graph, folder):
    feed = {name: floats(*graph.tensors[name].shape) for name in graph.inputs}
    before, after = (
        onnxruntime.InferenceSession(folder / name).run(list(graph.outputs), feed)
        for name in ("source.onnx", "prepared.onnx")
    )
    for expected, found in zip(before, after, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
