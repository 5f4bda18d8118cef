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


REDUCTIONS = ["Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp", "SumSquare"]
LINEAR = {"mode": "linear"}

LOWERED = {
    **{f"reduce {kind}": one_node(f"Reduce{kind}", [-1, 1], keepdims=0) for kind in REDUCTIONS},
    "mean of all": one_node("ReduceMean", np.array([], np.int64)),
    "sum of all": one_node("ReduceSum", np.array([], np.int64), opset=17),
    "layer norm": one_node("LayerNormalization", floats(5), floats(5), opset=17),
    "layer norm, 2 axes": one_node("LayerNormalization", floats(6, 5), axis=2, epsilon=0.1),
    "layer norm, statistics": one_node("LayerNormalization", floats(5), floats(5), outputs=3),
    "group norm": one_node("GroupNormalization", floats(4), floats(4), num_groups=2, opset=21),
    "rms norm": one_node("RMSNormalization", floats(5), opset=23),
    "gelu": one_node("Gelu"),
    "gelu, tanh": one_node("Gelu", approximate="tanh"),
    "mish": one_node("Mish", opset=18),
    "swish": one_node("Swish", alpha=1.5, opset=24),
    "attention": one_node("Attention", ..., ..., opset=23),
    "causal attention": one_node("Attention", ..., ..., is_causal=1, opset=23),
    "infinite": one_node("IsInf"),
    "crop": one_node("CenterCropPad", [4, 8], axes=[2, 3]),
    "affine grid": one_node("AffineGrid", [1, 4, 6, 5], shape=(1, 2, 3)),
    "uneven split": one_node("Split", axis=3, num_outputs=2, outputs=2),
    "pad some axes": one_node("Pad", [1, 2, 0, 3], None, [-1, 2]),
    "wrap": one_node("Pad", [0, 0, 1, 2, 0, 0, 3, 0], mode="wrap"),
    "resize axes": one_node("Resize", None, [2.0, 3.0], axes=[3, 2], **LINEAR),
    "resize to sizes": one_node("Resize", None, None, [9, 7], axes=[2, 3], **LINEAR),
    "resize, ratio kept": one_node(
        "Resize", None, None, [12, 99], axes=[2, 3], keep_aspect_ratio_policy="not_larger"
    ),
    "antialiased enlargement": one_node("Resize", None, [1.0, 1, 2, 2], antialias=1, **LINEAR),
    "symmetric resize": one_node(
        "Resize",
        None,
        [1.0, 1, 2, 2],
        coordinate_transformation_mode="half_pixel_symmetric",
        **LINEAR,
    ),
    "grid sample": one_node("GridSample", floats(1, 3, 3, 2), **LINEAR),
}
"""One model for each way in which a node is lowered."""
