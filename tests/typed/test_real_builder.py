"""Typed models before a real parser and builder: TensorRT-RTX, through the runner's own code."""

import re

import onnx
import pytest

from dlasplit_spaces.plan import Port
from dlasplit_spaces.zoo.detector import detector
from dlasplit_workers.trt.build_input import build_input
from tests.support import rtx
from tests.support.models import classifier, real_export
from tests.support.typed import calibrated, drifts, plan_of, random_plan

pytestmark = pytest.mark.skipif(not rtx.is_installed(), reason="TensorRT-RTX is not installed")

EXPORTS = [
    *("resnet18", "resnet50", "googlenet", "mobilenet_v2", "efficientnet_b0", "regnetx_006"),
    *("lraspp", "yolov5s", "yolov8n", "opset20/resnet18-opset20", "opset20/convnext_atto-opset20"),
    *("opset20/mobilenet_v3_small-opset20", "opset20/lraspp_mobilenet_v3_large-opset20"),
]
TYPES = {"fp32": "FLOAT", "fp16": "HALF", "int8": "HALF"}
WEIGHTED = ("CONVOLUTION", "DECONVOLUTION", "MATRIX_MULTIPLY")


def check_builds(workload, plans, folder):
    """Check that each plan builds, with every layer mapped to its node and typed as asked."""
    inputs = []
    for number, plan in enumerate(plans):
        (own := folder / str(number)).mkdir()
        inputs.append(build_input(workload, plan, "strong", own))
        onnx.checker.check_model(inputs[-1].model, full_check=True)
    for plan, given, built in zip(plans, inputs, rtx.build_all(inputs), strict=True):
        assert built["bytes"] > 1000
        owners, _ = given.origins.of_layers(built["owners"])
        assert set(owners.values()) == set(workload.graph.named)
        for layer in (layer for layer in built["layers"] if layer["works"]):
            # The parser's own record of the node is one that the runner does not use.
            assert re.findall(r"\[ONNX Layer: (.*)\]", layer["metadata"]) in ([], [layer["node"]])
            if node := given.origins.nodes.get(layer["node"]):
                precision = plan.layers[node].precision
                assert set(layer["types"]) == {TYPES[precision]}, layer
                if layer["kind"] in WEIGHTED:
                    is_quantized = layer["sources"][:2] == ["DEQUANTIZE"] * 2
                    assert is_quantized == (precision == "int8"), layer


def test_a_detector_builds_in_random_plans(tmp_path):
    workload, _ = calibrated(detector(), tmp_path)
    check_builds(workload, [random_plan(workload, seed) for seed in range(2)], tmp_path)


def test_typed_inputs_and_outputs_build(tmp_path):
    workload, _ = calibrated(classifier(), tmp_path)
    ends = (*workload.graph.inputs, *workload.graph.outputs)
    plans = [
        plan_of(workload, f"gpu:{kind}", io=tuple(Port(name, kind, "linear") for name in ends))
        for kind in ("fp16", "int8")
    ]
    check_builds(workload, plans, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPORTS)
def test_a_real_export_builds_and_drifts_as_the_host_expects(name, tmp_path):
    workload, batch = calibrated(real_export(name), tmp_path)
    plan = random_plan(workload, seed=EXPORTS.index(name))
    check_builds(workload, [plan], tmp_path)
    found, estimated = drifts(workload, plan, batch)
    assert estimated / 2 < found < estimated * 2
