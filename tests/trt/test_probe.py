import sys
from dataclasses import replace

import pytest

from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.errors import InputError, RunError
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_workers.machine import local
from dlasplit_workers.trt.probe import check_shapes
from tests.support.models import gate


def test_a_probe_names_the_board_and_gives_the_rule_tables_reasons(bench):
    probe = bench.board.probe(bench.workload)
    assert (probe.identity.tensorrt, probe.identity.simulated) == ("10.3.0", False)
    assert (probe.dla_cores, probe.chip, probe.max_subgraphs) == (2, "orin", 16)
    assert probe.precisions == ("fp32", "fp16", "int8")
    rules = refusals(bench.workload.graph, Target("orin", (10, 3)))
    refused = ["/head/GlobalAveragePool", "/head/Flatten"]
    assert probe.refusals == {name: rules[name].reason for name in refused}


def test_tensorrt_overrules_the_table_and_constants_block_nothing(bench):
    net = OnnxBuilder()
    x = net.op("Add", net.conv(net.input("x", 1, 8, 32, 32), 8), net.constant([1.0]))
    bench.load(net.model(net.max_pool(net.op("Tanh", x), 9, 1)))
    assert set(refusals(bench.workload.graph, Target("orin", (10, 3)))) == {"/MaxPool"}
    assert bench.board.probe(bench.workload).refusals == {"/Tanh": "The double's DLA has no Tanh."}


def test_without_a_dla_every_node_is_refused(bench):
    bench.use(dla_cores=0)
    probe = bench.board.probe(bench.workload)
    assert (probe.dla_cores, probe.chip) == (0, None)
    assert set(probe.refusals) == set(bench.workload.graph.named)
    assert all("has no DLA" in reason for reason in probe.refusals.values())


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fault": "no-tensorrt"}, "TensorRT was not found.*apt install.*DLASPLIT_TRT_PYTHON"),
        ({"fault": "no-gpu"}, "No GPU.*CUDA_ERROR_NO_DEVICE.*--runtime nvidia"),
        ({"version": "8.2.1"}, "TensorRT 8.2.1 is not supported.*JetPack 5.1"),
        ({"python": "/no/such/python"}, "'/no/such/python', which is no program"),
        ({"python": "false"}, "did not start.*exited with status 1"),
    ],
)
def test_a_board_that_cannot_work_says_why(bench, settings, words):
    bench.use(**settings)
    with pytest.raises(RunError, match=words):
        bench.board.probe(bench.workload)
    with pytest.raises(RunError, match=words):
        bench.measure()


@pytest.mark.parametrize(
    ("cores", "core", "advice"), [(2, 2, "0 to 1"), (1, 1, "out"), (0, 1, "out")]
)
def test_a_core_that_does_not_exist_is_refused(bench, cores, core, advice):
    bench.use(dla_cores=cores)
    with pytest.raises(RunError, match=f"no DLA core {core}.*--dla-core {advice}"):
        bench.board.probe(replace(bench.workload, dla_core=core))


def test_a_model_that_tensorrt_cannot_parse_is_bad_input(bench):
    net = OnnxBuilder()
    bench.load(net.model(net.op("Det", net.op("Relu", net.input("x", 1, 4, 4)))))
    with pytest.raises(InputError, match=r"cannot parse node '/Det' \(Det\).*Export the model"):
        bench.board.probe(bench.workload)


def test_a_node_that_is_parsed_to_another_shape_stops_the_probe(bench):
    bench.load(gate())
    assert bench.board.probe(bench.workload).dla_cores == 2
    bench.use(version="8.5")
    words = r"misreads node '/ReduceMean' .* \(1, 1, 1, 1\), where the model has \(1, 8, 1, 1\)"
    with pytest.raises(InputError, match=words):
        bench.board.probe(bench.workload)


def test_only_sizes_that_both_sides_know_are_compared(bench):
    graph, tensor = bench.workload.graph, "/stem/Conv_output_0"
    check_shapes(graph, {tensor: [-1, 64, 32, -1], "(Unnamed Layer* 1)_output": None}, "8.5")
    for wrong in (None, [64, 32, 32], [-1, 64, 32, 31]):
        with pytest.raises(InputError, match="misreads node '/stem/Conv'"):
            check_shapes(graph, {"/stem/Relu_output_0": [1], tensor: wrong}, "8.5")


def test_the_stock_python_is_found_when_ours_has_no_tensorrt(bench, monkeypatch, tmp_path):
    bare = tmp_path / "bare"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"\n')
    bare.chmod(0o755)
    monkeypatch.delenv("DLASPLIT_TRT_PYTHON")
    monkeypatch.setattr(local, "_STOCK_PYTHONS", ("/no/such/python", sys.executable))
    monkeypatch.setattr(sys, "executable", str(bare))
    assert bench.board.probe(bench.workload).dla_cores == 2
