"""The simulated boards keep the broad facts that owners of real ones report.

The simulator was fitted to published timings of these same networks, so these tests guard against
regressions and say nothing of how well it predicts others. The held-out check is
`leave_families_out`: tests/simulator/test_fit.py tests it, `python -m benchmarks.simulator_fit`
runs it, and docs/simulator.md gives its errors.
"""

import pytest

from dlasplit_spaces.plan import CHOICE_NAMED, Plan
from dlasplit_workers.simulator.board import simulated_board
from tests.simulator.jobs import uniform, workload_for
from tests.support.simulator_fit.classifiers import googlenet, resnet
from tests.support.simulator_fit.detectors import yolo11n
from tests.support.simulator_fit.outline import Outline


@pytest.fixture(scope="module")
def models():
    return {
        "resnet50": workload_for(resnet(50, (1, 3, 224, 224))),
        "googlenet": workload_for(googlenet((1, 3, 224, 224))),
        "yolo11n": workload_for(yolo11n((1, 3, 640, 640), classes=80)),
    }


def latency(name, workload, choice):
    return simulated_board(name).costs(workload).totals(uniform(workload, choice)).latency_ms


@pytest.mark.parametrize("name", ["agx-orin", "agx-xavier"])
@pytest.mark.parametrize("model", ["resnet50", "yolo11n"])
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_the_gpu_alone_is_faster(models, name, model, precision):
    gpu, dla = (latency(name, models[model], f"{device}:{precision}") for device in ("gpu", "dla"))
    assert gpu < dla


def test_fp16_is_very_slow_on_orins_dla_alone(models):
    orin, xavier = (
        latency(name, models["resnet50"], "dla:fp16")
        / latency(name, models["resnet50"], "dla:int8")
        for name in ("agx-orin", "agx-xavier")
    )
    assert orin > 10
    assert xavier < 3


def test_the_fallback_is_several_times_slower_than_one_good_cut(models):
    workload = models["yolo11n"]
    graph, costs = workload.graph, simulated_board("agx-orin").costs(workload)
    layers = dict(uniform(workload, "gpu:int8").layers)
    layers |= {n: CHOICE_NAMED["dla:int8"] for n in layers if n.startswith(("/neck", "/head"))}
    assert graph.share(node for node in graph.nodes if layers[node.name].device == "dla") > 0.5
    assert latency("agx-orin", workload, "dla:int8") > 2 * costs.totals(Plan(layers)).latency_ms


@pytest.mark.parametrize(("agx", "nx"), [("agx-orin", "orin-nx"), ("agx-xavier", "xavier-nx")])
@pytest.mark.parametrize("choice", ["gpu:fp16", "dla:int8"])
def test_an_nx_is_slower_than_its_agx(models, agx, nx, choice):
    assert latency(nx, models["googlenet"], choice) > latency(agx, models["googlenet"], choice)


@pytest.mark.parametrize(("width", "slower"), [(24, True), (32, False)])
def test_odd_groups_slow_the_gpu_from_tensorrt_8_6(width, slower):
    net = Outline()
    x = net.input("x", 1, 4 * width, 28, 28)
    workload = workload_for(net.graph(net.conv(x, 4 * width, 3, groups=4)))
    old, new = (latency(f"agx-orin@{version}", workload, "gpu:fp16") for version in ("8.5", "8.6"))
    assert (new > old) == slower
