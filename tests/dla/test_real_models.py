"""The rules against what TensorRT logged on other people's boards."""

import re

import pytest

from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.graph.partition import dla_subgraphs
from tests.support.models import real_export, shared, workload_of
from tests.support.simulator_fit.detectors import yolo11n

ORIN, XAVIER = Target("orin", (10, 3)), Target("xavier", (8, 5))


@pytest.fixture(scope="module")
def resnet50(tmp_path_factory):
    return workload_of(real_export("resnet50"), tmp_path_factory.mktemp("resnet50")).graph


def test_resnet50_is_two_subgraphs_with_the_pool_on_the_gpu(resnet50):
    refused = refusals(resnet50, ORIN)
    assert list(refused) == ["/avgpool/GlobalAveragePool", "/Flatten"]
    assert "AveragePool" in refused["/avgpool/GlobalAveragePool"].fix
    subgraphs = dla_subgraphs(resnet50, resnet50.named.keys() - refused.keys())
    assert [(names[0], names[-1]) for names in subgraphs] == [
        ("/conv1/Conv", "/layer4/layer4.2/relu_2/Relu"),
        ("/fc/Gemm", "/fc/Gemm"),
    ]


def test_resnet50_keeps_the_very_layers_of_an_orin_log(resnet50):
    log = shared("jetson-logs/orin-trt10.3-resnet50-dla-int8.verbose-build.log").read_text()
    logged = set(re.findall(r"\[DlaLayer\] (\S+)", log))
    assert len(logged) == 120
    assert logged == resnet50.named.keys() - refusals(resnet50, ORIN, "int8").keys()


def test_yolo11n_on_xavier_loses_only_its_attention_products_and_its_decoding():
    graph = yolo11n((1, 3, 640, 640), classes=8)
    decoding = {name for name in graph.named if name.startswith("/decode/")}
    attention = {"/attention/MatMul", "/attention/Softmax", "/attention/MatMul_1"}
    assert refusals(graph, XAVIER, "fp16").keys() == decoding | attention


@pytest.mark.parametrize("name", ["mobilenet_v2", "googlenet", "efficientnet_b0"])
def test_classifiers_lose_only_their_global_pools_and_flatten(name, tmp_path):
    graph = workload_of(real_export(name), tmp_path).graph
    for target in (ORIN, XAVIER):
        refused = {graph.named[node].op for node in refusals(graph, target)}
        assert refused == {"GlobalAveragePool", "Flatten"}
