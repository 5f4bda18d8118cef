"""Measuring with the real board's code, on the TensorRT double.

The logs and inspector output that these tests read back were written by the double, so they show
that a plan reaches the builder and that the parsers are wired up, not that a real DLA's output is
read correctly. For that, see the tests on published Jetson output in
tests/parsers/test_placement.py, such as `test_the_published_orin_log_reads_back_as_two_subgraphs`.
"""

import pytest

from dlasplit_spaces.calibration_cache import read_cache
from dlasplit_spaces.plan import Choice
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.models import real_export
from tests.support.tensorrt import python38

SPLIT = {
    "/stem": "dla:int8",
    "/block0": "dla:fp16",
    "/block1": "gpu:int8",
    "/head/Gemm": "dla:int8",
}


def on_dla(measurement):
    return {name for name, choice in measurement.placement.items() if choice.device == "dla"}


@pytest.mark.parametrize("python", ["ours", "3.8"])
@pytest.mark.parametrize("version", ["8.5", "8.6", "10.3", "10.16"])
def test_a_split_reads_back_as_asked(bench, version, python):
    bench.use(version=version, python=python38() if python == "3.8" else None)
    assert len(bench.board.probe(bench.workload).refusals) == 2
    plan = bench.plan("gpu:fp32", SPLIT)
    measured = bench.measure(plan, dla_core=1)
    assert measured.placement == plan.layers
    assert not measured.inferred
    first = tuple(name for name in plan.layers if name.startswith(("/stem", "/block0")))
    assert measured.subgraphs == (first, ("/head/Gemm",))
    assert (bench.builds[0]["core"], bench.loads[0]["core"]) == (1, 1)
    files = {path.name for path in bench.last.folder.iterdir()}
    assert files == {
        "model.engine",
        "build.log",
        "timing.cache",
        "layers.json",
        "calibration.cache",
    }
    # It has the tensors that the parser added, as well as the model's.
    assert (
        read_cache(bench.last.folder / "calibration.cache").keys()
        > bench.last.workload.scales.keys()
    )


def test_the_timing_leaves_out_cold_runs_and_the_profiler(bench):
    measured = bench.measure()
    true_ms = sum(layer["ms"] for layer in bench.engine["layers"])
    assert measured.timing.median_ms == pytest.approx(true_ms)
    assert measured.timing.p99_ms == pytest.approx(true_ms)
    assert sum(row.ms for row in measured.profile) == pytest.approx(1.25 * true_ms)
    assert "Original: " in bench.log
    assert "Time: " not in bench.log


def test_profile_rows_name_their_nodes_and_tensors(bench):
    measured = bench.measure(bench.plan("gpu:fp32", SPLIT))
    copies = [(row.kind, row.tensor) for row in measured.profile if not row.nodes]
    assert copies == [
        ("transfer", "images"),
        ("transfer", "/block0/Relu_1_output_0"),
        ("transfer", "/block0/Relu_1_output_0"),
        ("reformat", "/block1/Relu_1_output_0"),
        ("transfer", "/head/Flatten_output_0"),
        ("transfer", "/head/Gemm_output_0"),
    ]
    assert [node for row in measured.profile for node in row.nodes] == list(measured.placement)
    assert tuple(row.nodes for row in measured.profile if row.kind == "dla") == measured.subgraphs


@pytest.mark.parametrize("fault", [None, "no-blocks"])
def test_the_automatic_plan_asks_for_what_trtexec_does(bench, fault):
    bench.use(fault=fault)
    bench.load(real_export("resnet18"))
    measured = bench.measure(bench.plan("dla:int8", automatic=True))
    (build,) = bench.builds
    assert build["flags"] == ["FP16", "GPU_FALLBACK", "INT8", "PREFER_PRECISION_CONSTRAINTS"]
    assert (build["default_device"], build["devices"], build["precisions"]) == ("DLA", {}, {})
    assert set(measured.placement) - on_dla(measured) == {"/avgpool/GlobalAveragePool", "/Flatten"}
    assert [len(nodes) for nodes in measured.subgraphs] == [46, 1]
    assert measured.inferred == bool(fault)


@pytest.mark.parametrize(("precision", "flags"), [("fp32", []), ("fp16", ["FP16"])])
def test_a_gpu_baseline_sets_only_its_precision(bench, precision, flags):
    measured = bench.measure(bench.plan(f"gpu:{precision}", automatic=True))
    assert (bench.builds[0]["flags"], bench.builds[0]["ranges"]) == (flags, {})
    assert set(measured.placement.values()) == {Choice("gpu", precision)}


def test_a_layer_that_the_builder_moves_is_reported_where_it_went(bench):
    bench.use(fault="refuse:/block0/Conv_1")
    measured = bench.measure(bench.plan("dla:fp16", {"/head": "gpu:fp16"}))
    assert measured.placement["/block0/Conv_1"] == Choice("gpu", "fp16")
    assert len(measured.subgraphs) == 2


def test_subgraphs_over_the_cap_are_reported_on_the_gpu(bench):
    net = OnnxBuilder()
    x = net.input("x", 1, 8, 8, 8)
    for _ in range(18):
        x = net.op("Sin", net.conv(x, 8))
    bench.load(net.model(x))
    measured = bench.measure(bench.plan("gpu:fp16", {"/Conv": "dla:fp16"}))
    assert len(measured.subgraphs) == len(on_dla(measured)) == 16


def test_without_a_dla_a_gpu_engine_is_not_passed_off_as_a_split(bench):
    bench.use(dla_cores=0)
    measured = bench.measure(bench.plan("dla:fp16"))
    assert (on_dla(measured), measured.subgraphs) == (set(), ())
    assert {row.kind for row in measured.profile} == {"gpu", "reformat"}
    assert "There is no DLA here" in bench.log


def test_a_log_without_blocks_gives_the_same_placement_marked_as_inferred(bench):
    bench.use(version="8.5", fault="no-blocks")
    plan = bench.plan("gpu:fp32", SPLIT)
    measured = bench.measure(plan)
    assert measured.inferred
    assert measured.placement == plan.layers


@pytest.mark.parametrize("fault", [None, "unescaped"])
def test_awkward_names_stay_text(bench, fault):
    bench.use(fault=fault)
    net = OnnxBuilder()
    a, b = net.split(net.conv(net.input("x", 1, 8, 8, 8), 8), [4, 4])
    model = net.model(net.op("Add", net.op("Relu", net.conv(a, 4)), net.op("Sigmoid", b)))
    names = ['$(id) "ü", [1]', "s", "a + b", "a", "s_0", "b...a"]
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    bench.load(model)
    plan = bench.plan("gpu:fp16", {"$": "dla:int8", "s_0": "gpu:fp32", "s": "dla:int8"})
    assert bench.measure(plan).placement == plan.layers


def test_an_engine_is_timed_again_without_a_build(bench):
    plan = bench.plan("gpu:fp32", SPLIT)
    first = bench.measure(plan)
    again = bench.measure(plan, engine=bench.last.folder / "model.engine")
    assert (again.placement, again.profile) == (first.placement, ())
    assert again.timing.median_ms == pytest.approx(first.timing.median_ms)
    assert (len(bench.builds), len(bench.loads)) == (1, 2)


def test_build_options_reach_the_builder(bench):
    bench.measure(bench.plan("gpu:fp16", tactic_sources=("cudnn", "cublas"), workspace_mib=64))
    bench.measure(bench.plan("gpu:fp16", tactic_sources=()))
    assert [build["settings"] for build in bench.builds] == [
        {"tactics": ["CUBLAS", "CUDNN"], "WORKSPACE": 64 << 20},
        {"tactics": []},
    ]
