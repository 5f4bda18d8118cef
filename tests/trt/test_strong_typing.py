"""The real board's code under TensorRT 11, on the double."""

import json
import shlex
import subprocess
import sys

import onnx
import pytest

import dlasplit
from dlasplit.plans.reading import read_plan
from dlasplit_spaces.plan import Choice, Port
from dlasplit_spaces.zoo.scenes import write_scenes
from dlasplit_workers.parsers.layers import read_inspector, read_logged_layer
from tests.support.models import classifier, save

SPLIT = {"/stem": "gpu:int8", "/block1": "dla:fp16", "/head": "gpu:fp32"}


@pytest.fixture
def bench(bench):
    bench.use(version="11.4")
    return bench


def test_a_split_is_built_from_types_alone_and_read_back(bench):
    plan = bench.plan("dla:int8", SPLIT, adjust_for_dla=True, tactic_sources=("cudnn",))
    measured = bench.measure(plan)
    assert measured.placement == plan.layers and len(measured.subgraphs) == 1
    (build,) = bench.builds
    assert (build["flags"], build["ranges"], build["precisions"]) == (["GPU_FALLBACK"], {}, {})
    assert build["is_adjusted"] and build["devices"]["images/Cast"] == "GPU"
    assert not any("typed" in path.name for path in bench.last.folder.iterdir())


def test_the_time_of_added_nodes_is_that_of_conversions(bench):
    rows = bench.measure(bench.plan("dla:int8", SPLIT, adjust_for_dla=True)).profile
    copies = {row.name: (row.kind, row.tensor) for row in rows if not row.nodes}
    assert copies == {
        "images/Cast + images/QuantizeLinear + images/DequantizeLinear": ("reformat", "images"),
        "/block1/Relu_1_output_0/Cast": ("transfer", "/block1/Relu_1_output_0"),
    }


def test_typed_inputs_take_their_format_and_no_type(bench):
    bench.measure(bench.plan("gpu:int8", io=(Port("images", "int8", "chw32"),)))
    assert bench.engine["inputs"]["images"] == ["INT8", [1, 3, 64, 64], "CHW32"]


def test_the_probe_starts_with_the_adjustment_that_lets_sums_onto_the_dla(bench):
    probe = bench.board.probe(bench.workload)
    assert (probe.typing, probe.offers.adjust_for_dla) == ("strong", (True, False))
    assert set(probe.refusals) == {"/head/GlobalAveragePool", "/head/Flatten"}
    assert bench.measure(bench.plan("dla:fp16")).placement["/block0/Add"] == Choice("gpu", "fp16")


@pytest.mark.parametrize(
    ("fault", "expected"), [("no-int8:/stem/Conv", {"/stem/Conv": "int8"}), ("no-int8", {})]
)
def test_the_probe_asks_in_each_precision_and_doubts_a_refusal_of_all(bench, fault, expected):
    bench.use(version="11.4", fault=fault)
    assert bench.board.probe(bench.workload).refused_precisions == expected


def test_a_board_without_onnx_says_how_to_get_it(bench, monkeypatch):
    monkeypatch.setitem(sys.modules, "dlasplit_spaces.typed.model", None)
    with pytest.raises(dlasplit.RunError, match=r"install-board\.sh"):
        bench.board.probe(bench.workload)


def test_the_inspectors_new_keys_are_read():
    port = {"Name": "x", "Dimensions": [1, 8], "Datatype": "Int8", "Format": "Row major linear"}
    layer = {"Name": "a_myl0_1", "LayerType": "correlation", "Inputs": [port], "Outputs": []}
    (found,) = read_inspector(json.dumps({"Layers": [layer], "I/O Tensors": [{"Name": "x"}]}))
    assert found.inputs == (("x", "int8", (1, 8)),)
    for fields in "Format: Row major linear, Datatype: Int8", "Datatype: Int8, Format: Row major":
        line = f"Name: a, LayerType: kgen, Inputs: [ {{ Name: x, Dimensions: [1,8], {fields} }}]"
        assert read_logged_layer(line).inputs == found.inputs


def test_inspect_counts_a_typed_models_conversions_as_copies(tmp_path):
    def layer(name, kind, source, result, metadata=""):
        ends = ([{"Name": tensor, "Datatype": "Int8"}] for tensor in (source, result))
        ports = dict(zip(("Inputs", "Outputs"), ends, strict=True))
        return {"Name": name, "LayerType": kind, "Metadata": metadata, **ports}

    quantizers = "[ONNX Layer: x_cast_to_fp16]\x1f[ONNX Layer: x_QuantizeLinear]"
    layers = [
        layer("__myl_CastMulRoun_myl0_0", "kgen", "x", "a", quantizers),
        layer("{ForeignNode[/a/Conv.../b/Relu]}", "DLA", "a", "b"),
        layer("b/DequantizeLinear", "Reformat", "b", "c"),
        layer("/head/Broadcast_myl2_0", "kgen", "c", "y", "[ONNX Layer: /head/Broadcast]"),
    ]
    rows = [{"name": one["Name"], "averageMs": 1.0, "percentage": 25} for one in layers]
    (tmp_path / "layers.json").write_text(json.dumps({"Layers": layers, "I/O Tensors": []}))
    (tmp_path / "profile.json").write_text(json.dumps(rows))
    found = dlasplit.inspect([tmp_path / "layers.json", tmp_path / "profile.json"])
    assert (found.transfer_ms, found.on_gpu) == (2, ("/head/Broadcast_myl2_0",))


@pytest.mark.slow
def test_a_search_is_exported_and_rebuilt_from_its_typed_model(bench, study, tmp_path):
    model, out = save(classifier(blocks=1), tmp_path, "net.onnx"), tmp_path / "out"
    summary = dlasplit.search(model, study, space="placement", timing_only=True, trials=5)
    assert summary.best.dla_share > 0.5 and not summary.failures
    dlasplit.export(study, out)
    searched = len(bench.builds)
    subprocess.run([sys.executable, out / "build_engine.py"], check=True)
    assert len(bench.builds) == searched + 1
    assert bench.builds[-1]["devices"] in [build["devices"] for build in bench.builds[:-1]]
    bench.use(version="10.3")
    refused = subprocess.run([sys.executable, out / "build_engine.py"], capture_output=True)
    assert b"is for TensorRT 11 or later" in refused.stderr


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """A simulated study under TensorRT 11.4, which started from one under 10.3."""
    folder = tmp_path_factory.mktemp("upgrade")
    model, images = save(classifier(), folder), write_scenes(folder / "images", 8, (64, 64))
    options = {"calib": images, "space": "yolo", "runtime": "trtexec", "trials": 8}
    old = dlasplit.search(model, folder / "old", board="sim:agx-orin", **options)
    new = dlasplit.search(
        model, folder / "new", board="sim:agx-orin@11.4", start_from=folder / "old", **options
    )
    return folder, old, new


def test_a_study_from_10_3_starts_one_on_11(upgraded):
    _, old, new = upgraded
    assert "unchecked" not in str(old.board) and "unchecked (TensorRT 11.4" in str(new.board)
    assert new.best.options.adjust_for_dla and not old.best.options.adjust_for_dla
    assert new.best.latency_ms < 1.1 * old.best.latency_ms


def test_each_runtime_gets_the_flags_of_11(upgraded, tmp_path):
    (plan := tmp_path / "plan.yaml").write_text(
        "default: dla:int8\nbuild: {inputs: dla_hwc4}\nlayers: [{match: /head/*, device: gpu}]"
    )
    study, out = upgraded[0] / "new", tmp_path / "out"
    trial = dlasplit.measure(study, plan).trial
    dlasplit.export(study, out, trial=trial, runtime="trtexec")
    onnx.checker.check_model(out / "model-typed.onnx", full_check=True)
    assert not (out / "calibration.cache").exists()
    script = (out / "trtexec/build.sh").read_text()
    flags = dict(word.partition("=")[::2] for word in shlex.split(script) if word[:2] == "--")
    assert set(flags) == {
        *("--onnx", "--saveEngine", "--useDLACore", "--allowGPUFallback", "--adjustForDLA"),
        *("--layerDeviceTypes", "--memPoolSize", "--profilingVerbosity", "--inputIOFormats"),
    }
    assert (flags["--onnx"], flags["--inputIOFormats"]) == ("$bundle/model-typed.onnx", "dla_hwc4")
    assert "--noDataTransfers" not in (out / "trtexec/run.sh").read_text()

    # Once it is edited, the script no longer stands for the bundle, and is read with its model.
    (out / "trtexec/build.sh").write_text(f"{script}# edited\n")
    assert read_plan(out / "trtexec/build.sh").precisions["/stem/Conv"] == "int8"
    assert dlasplit.measure(study, out / "trtexec/build.sh").trial == trial

    dlasplit.export(study, tmp_path / "stream", runtime="deepstream")
    config = (tmp_path / "stream/deepstream/nvinfer.txt").read_text()
    assert "model-engine-file" in config and "network-mode" not in config


def test_a_command_is_measured_as_it_is_written_or_says_how_not(upgraded, tmp_path, caplog):
    study, script = upgraded[0] / "new", tmp_path / "build.sh"
    dlasplit.export(study, tmp_path / "out", runtime="trtexec")
    command = "trtexec --useDLACore=0 --allowGPUFallback --onnx="
    script.write_text(f"{command}out/model-typed.onnx")
    assert not dlasplit.measure(study, script).options.adjust_for_dla
    assert "TensorRT 11 takes" not in caplog.text

    script.write_text(f"{command}out/model.onnx --fp16")
    dlasplit.measure(study, script)
    assert "TensorRT 11 takes precisions from the model alone" in caplog.text

    other = onnx.load(tmp_path / "out/model-typed.onnx")
    for node in other.graph.node:
        node.name = f"other{node.name}"
    onnx.save(other, tmp_path / "other.onnx")
    script.write_text(f"{command}other.onnx")
    with pytest.raises(dlasplit.InputError, match="has only 0 of this one's"):
        dlasplit.measure(study, script)
