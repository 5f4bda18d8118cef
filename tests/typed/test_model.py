"""The typed model of a plan: its types, its Q/DQ nodes, and what it computes."""

import logging
from dataclasses import replace

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator

from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.plan import CHOICES, Plan, Port
from dlasplit_spaces.typed.reading import precisions_in
from dlasplit_spaces.typed.source import converted
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_workers.trt.build_input import build_input
from tests.support import tails
from tests.support.models import classifier, workload_of
from tests.support.typed import calibrated, outputs_of, plan_of, random_plan, typed


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return calibrated(classifier(blocks=1, size=16), tmp_path_factory.mktemp("resnet"))


def checked(workload, plan):
    model = typed(workload, plan).model
    onnx.checker.check_model(model, full_check=True)
    return model


def quantized_inputs(model):
    """Return the indices of each node's inputs that come from a DQ node."""
    results = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    found = {
        node.name: [index for index, name in enumerate(node.input) if name in results]
        for node in model.graph.node
    }
    return {name: indices for name, indices in found.items() if indices}


def constants(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def error_of(workload, plan, batch):
    (expected,) = run_on_host(workload.model, [batch])
    return drift(outputs_of(checked(workload, plan), batch), expected)


def test_an_fp16_plan_has_fp16_weights_and_casts_only_at_its_ends(resnet):
    model = checked(resnet[0], plan_of(resnet[0], "gpu:fp16"))
    assert {array.dtype.name for array in constants(model).values()} == {"float16"}
    casts = [number for number, node in enumerate(model.graph.node) if node.op_type == "Cast"]
    assert casts == [0, len(model.graph.node) - 1]
    ends = (*model.graph.input, *model.graph.output)
    assert {value.type.tensor_type.elem_type for value in ends} == {TensorProto.FLOAT}


def test_on_the_gpu_nothing_stands_between_a_convolution_and_its_sum(resnet):
    assert quantized_inputs(checked(resnet[0], plan_of(resnet[0], "gpu:int8"))) == {
        **{f"/{name}": [0, 1] for name in ("stem/Conv", "block0/Conv", "block0/Conv_1")},
        "/block0/Add": [1],
        "/head/GlobalAveragePool": [0],
        "/head/Flatten": [0],
        "/head/Gemm": [0, 1],
    }


def test_on_the_dla_every_tensor_is_quantized_and_no_bias(resnet):
    plan = plan_of(resnet[0], "dla:int8", {"/head": "gpu:fp16"})
    found = quantized_inputs(checked(resnet[0], plan))
    assert found["/block0/Add"] == found["/block0/Conv"] == [0, 1]
    assert found["/stem/Relu"] == found["/block0/Relu_1"] == found["/head/GlobalAveragePool"] == [0]


def test_at_a_border_q_goes_with_the_writer_and_dq_with_the_reader(resnet):
    plan = plan_of(resnet[0], "gpu:int8", {"/block0": "dla:int8"})
    devices = {node.name: node.choice.device for node in typed(resnet[0], plan).nodes}
    for tensor, expected in ("/stem/Relu", ("gpu", "dla")), ("/block0/Relu_1", ("dla", "gpu")):
        pair = (f"{tensor}_output_0/{op}Linear" for op in ("Quantize", "Dequantize"))
        assert tuple(devices[name] for name in pair) == expected


def test_the_gpus_baseline_leaves_a_product_with_a_vector_in_fp16(resnet):
    choices = typed(resnet[0], plan_of(resnet[0], "gpu:int8", automatic=True)).choices
    lifted = {name for name, choice in choices.items() if choice.precision == "fp16"}
    assert lifted == {"/head/Flatten", "/head/Gemm"}


@given(data=st.data())
def test_any_choices_give_a_valid_model_that_computes_the_same(resnet, data):
    workload, batch = resnet
    plan = Plan({name: data.draw(st.sampled_from(CHOICES)) for name in workload.graph.named})
    assert error_of(workload, plan, batch) < 0.05
    found = precisions_in(ir.from_proto(checked(workload, plan)))
    for node in (node for node in workload.graph.nodes if node.macs):
        assert found.get(node.name, "fp32") == plan.layers[node.name].precision


def test_all_plans_share_one_file_of_weights_and_compute_from_it(resnet, tmp_path):
    (workload, batch), files = resnet, set()
    for choice in "gpu:fp32", "dla:int8":
        given = build_input(workload, plan := plan_of(workload, choice), "strong", tmp_path)
        files.add(given.weights.read_bytes())
        assert given.model.stat().st_size < given.weights.stat().st_size / 10
        found, inline = (
            outputs_of(m, batch) for m in (onnx.load(given.model), checked(workload, plan))
        )
        assert drift(found, inline) == 0
    assert len(files) == 1


def test_weak_typing_changes_nothing(resnet, tmp_path):
    given = build_input(resnet[0], plan_of(resnet[0], "dla:int8"), "weak", tmp_path)
    assert (given.model, given.plan["format"]) == (resnet[0].model, 1)
    assert not list(tmp_path.iterdir())


def test_int8_inputs_and_outputs_are_in_their_own_scales(resnet):
    workload, batch = resnet
    (first,), (last,) = workload.graph.inputs, workload.graph.outputs
    io = Port(first, "int8", "linear"), Port(last, "int8", "linear")
    packed = np.rint(batch[first] / workload.scales[first]).astype(np.int8)
    found = outputs_of(checked(workload, plan_of(workload, "gpu:int8", io=io)), {first: packed})
    (expected,) = run_on_host(workload.model, [batch])
    assert found[last].dtype == np.int8
    assert drift({last: found[last] * workload.scales[last]}, expected) < 0.05


def test_the_inputs_of_a_last_concat_keep_their_own_scales(tmp_path):
    net = OnnxBuilder()
    x = net.input("x", 1, 8, 8, 8)
    large = net.op("Mul", net.conv(x, 8), net.constant(1000.0))
    workload, batch = calibrated(net.model(net.concat(large, net.op("Sigmoid", x))), tmp_path)
    (found,) = outputs_of(checked(workload, plan_of(workload, "gpu:int8")), batch).values()
    assert np.abs(found[:, 8:] - 1 / (1 + np.exp(-batch["x"]))).max() < 0.01


def test_values_too_large_for_fp16_stay_in_fp32_around_their_int8(tmp_path):
    net = OnnxBuilder()
    large = net.op("Conv", net.input("x", 1, 2, 8, 8), net.constant(np.full((2, 2, 1, 1), 1e6)))
    workload, batch = calibrated(net.model(net.conv(large, 4)), tmp_path)
    assert error_of(workload, plan_of(workload, "gpu:int8"), batch) < 0.05


def test_constants_stay_finite_and_above_zero_in_fp16():
    narrow = converted(np.array([-1e9, np.inf, 1], np.float32), TensorProto.FLOAT16)
    assert narrow.tolist() == [-65504, np.inf, 1]
    assert converted(np.array(1e-12, np.float32), TensorProto.FLOAT16) > 0


@pytest.mark.parametrize("choice", ["gpu:fp16", "dla:int8"])
def test_an_old_opset_is_converted_with_every_new_node_traced(tmp_path, choice):
    net = OnnxBuilder()
    x = net.op("Clip", net.conv(net.input("x", 1, 4, 4, 4), 4), min=0.0, max=6.0)
    x = net.op("Pad", x, pads=[0, 0, 1, 1] * 2)
    model = net.model(net.op("Softmax", net.op("ReduceMean", x, axes=[3]), axis=1))
    model.opset_import[0].version = 9
    workload, batch = calibrated(model, tmp_path)
    plan = plan_of(workload, choice)
    assert error_of(workload, plan, batch) < 0.05
    nodes = [node for node in typed(workload, plan).nodes if not node.converts]
    assert {node.op for node in nodes if node.part_of == "/Softmax"} > {"Softmax"}


def test_a_body_reads_its_tensors_in_their_old_type(tmp_path):
    net = OnnxBuilder()
    y = net.conv(x := net.input("x", 1, 4, 4, 4), 4)
    bodies = {
        f"{side}_branch": helper.make_graph(
            [helper.make_node(op, [y], [side])],
            side,
            [],
            [helper.make_tensor_value_info(side, TensorProto.FLOAT, (1, 4, 4, 4))],
        )
        for side, op in (("then", "Abs"), ("else", "Neg"))
    }
    is_bright = net.op("Greater", net.op("ReduceMax", x, keepdims=0), net.constant(0.5))
    workload, batch = calibrated(net.model(net.op("If", is_bright, **bodies)), tmp_path)
    plan = plan_of(workload, "gpu:fp16")
    assert error_of(workload, plan, batch) < 0.005
    assert typed(workload, plan).choices["/If"].precision == "fp32"


@pytest.mark.parametrize("model", [tails.with_nms, tails.with_plugin])
def test_a_tail_gets_the_fp32_that_it_is_defined_for(tmp_path, model):
    workload = workload_of(model(), tmp_path)
    found = typed(workload, plan_of(workload, "gpu:fp16"))
    (tail,) = (node for node in found.nodes if node.op in ("NonMaxSuppression", "EfficientNMS_TRT"))
    assert tail.choice.precision == "fp32"
    assert {node.domain for node in found.model.graph.node} <= {
        n.domain for n in model().graph.node
    }


def test_scales_from_training_are_kept_and_the_rest_is_converted(tmp_path, caplog):
    steps, integers = np.float32([2**-6, 2**-9]), np.int8([[[[3]], [[-50]]], [[[7]], [[100]]]])
    arrays = {"s": np.float32(2**-5), "z": np.uint8(100), "w": integers, "ws": steps}
    arrays |= {"wz": np.zeros(2, np.int8), "b": np.int32([5, -9]), "bs": steps / 32}
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "s", "z"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "s", "z"], ["d"]),
        helper.make_node("DequantizeLinear", ["w", "ws", "wz"], ["weights"], axis=0),
        helper.make_node("DequantizeLinear", ["b", "bs"], ["bias"], axis=0),
        helper.make_node("Conv", ["d", "weights", "bias"], ["y"], "conv"),
    ]
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, (1, 2, 4, 4)) for n in "xy")
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items()]
    graph = helper.make_graph(nodes, "trained", [x], [y], stored)
    source = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    with caplog.at_level(logging.INFO, "dlasplit"):
        workload = workload_of(source, tmp_path)
    assert "no zero points, so the range of 1 tensor" in caplog.text
    assert "no INT32 biases, so those of 1 layer" in caplog.text

    workload = replace(workload, scales=workload.graph.scales)
    found = constants(checked(workload, plan_of(workload, "gpu:int8")))
    assert found["weights/weights/QuantizeLinear/scale"].tolist() == steps.tolist()
    assert found["x/QuantizeLinear/scale"] == pytest.approx(155 / 127 / 32, rel=1e-3)
    assert not any(array.any() for name, array in found.items() if name.endswith("zero_point"))
    assert "int32" not in {array.dtype.name for array in found.values()}


INDEX_DECODED = """g (float[1,1,80,80] x) => (int64[1,1] row)
    <int64[1] one = {1}, float width = {80}> {
    flat = Flatten(x)  top, index = TopK(flat, one)  real = Cast<to=1>(index)
    quotient = Div(real, width)  row = Cast<to=7>(quotient) }"""
WIDENED_SQUARE = """g (float16[1,1,80,80] x) => (float16[1,1,80,80] y) {
    wide = Cast<to=1>(x)  square = Mul(wide, wide)  root = Sqrt(square)  y = Cast<to=10>(root) }"""


@pytest.mark.parametrize(("text", "dtype"), [(INDEX_DECODED, "f4"), (WIDENED_SQUARE, "f2")])
def test_indices_and_a_models_own_fp32_part_stay_in_fp32(tmp_path, text, dtype):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    workload, x = workload_of(model, tmp_path), np.zeros((1, 1, 80, 80), dtype)
    x[0, 0, 78, 79] = 300
    (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    baseline = plan_of(workload, "gpu:fp16", automatic=True)
    for plan in baseline, *(random_plan(workload, seed) for seed in range(4)):
        # ONNX Runtime would compute these operators in FP32 anyway.
        (found,) = ReferenceEvaluator(checked(workload, plan)).run(None, {"x": x})
        assert np.array_equal(found, expected)
