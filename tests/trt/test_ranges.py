import pytest

from dlasplit_spaces.plan import Choice, Port
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_workers.trt.plan_json import io_scales


def test_tensors_that_the_parser_adds_get_derived_ranges(bench):
    bench.use(version="8.5")
    net = OnnxBuilder()
    x = net.op(
        "Gemm", net.input("x", 1, 2), net.constant([[1.0, -7], [0, 2]]), net.constant([3.0, -5])
    )
    bench.load(net.model(net.op("Softmax", net.op("HardSwish", x))))
    measured = bench.measure(bench.plan("gpu:int8"))
    assert set(measured.placement.values()) == {Choice("gpu", "int8")}
    assert bench.builds[0]["ranges"] == {
        **dict.fromkeys(bench.workload.scales, 63.5),
        "(Unnamed Layer* 0) [Constant]_output": 7,
        "(Unnamed Layer* 1) [Matrix_Multiply]_output": 63.5 + 5,
        "(Unnamed Layer* 2) [Constant]_output": 5,
        "(Unnamed Layer* 3) [Shuffle]_output": 5,
        "(Unnamed Layer* 5) [Activation]_output": 1,
        "(Unnamed Layer* 7) [Softmax]_output": 1,
    }


def test_a_tensor_without_a_scale_keeps_its_layers_out_of_int8(bench):
    scales = dict(bench.workload.scales)
    del scales["/block0/Relu_output_0"]
    measured = bench.measure(bench.plan("gpu:int8"), scales=scales)
    assert "/block0/Relu_output_0" not in bench.builds[0]["ranges"]
    lifted = {name for name, choice in measured.placement.items() if choice.precision == "fp16"}
    assert lifted == {"/block0/Relu", "/block0/Conv_1"}


def test_no_range_is_invented_unless_only_the_timing_is_wanted(bench):
    plan = bench.plan("gpu:int8")
    honest = bench.measure(plan, scales={})
    assert bench.builds[0]["ranges"] == {}
    assert set(honest.placement.values()) == {Choice("gpu", "fp16")}
    assert bench.measure(plan, scales={"images": 1}, timing_only=True).placement == plan.layers
    assert bench.builds[1]["ranges"]["images"] == 127


def test_an_uncalibrated_int8_input_is_packed_for_the_range_that_it_was_built_with(bench):
    """plan_json.py and build_engine.py each hold the placeholder, and must agree."""
    plan = bench.plan("gpu:int8", io=(Port("images", "int8", "chw32"),))
    bench.measure(plan, scales={}, timing_only=True)
    scale = io_scales(bench.last.workload, plan)["images"]
    assert bench.builds[0]["ranges"]["images"] == pytest.approx(127 * scale)
