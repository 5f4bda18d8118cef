"""Searching for engines that leave the GPU alone, and exporting them, on the simulator."""

import json
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import onnx
import pytest

import dlasplit
from dlasplit import Goal, InputError
from dlasplit.explain.study_notes import study_notes
from dlasplit.setup import cutting
from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.plan import NATIVE_FORMATS
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_spaces.zoo.scenes import write_scenes
from tests.support.models import classifier, save
from tests.support.tensorrt import double_environment
from tests.support.yolo import small_yolo

SIMULATED = {"board": "sim:agx-orin", "trials": 8}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """A detector with both ends cut off, searched with samples."""
    folder = tmp_path_factory.mktemp("alone")
    model, samples = save(small_yolo(is_channels_last=True), folder), folder / "samples.npy"
    np.save(samples, np.random.default_rng(0).random((12, 1, 64, 64, 3), np.float32))
    summary = dlasplit.search(model, folder / "study", calib=samples, dla_only=True, **SIMULATED)
    return folder, summary


def test_the_best_plan_has_no_gpu_layer_and_native_formats(searched):
    best = searched[1].best
    assert (best.gpu_layers, best.dla_share, best.transfer_ms) == (0, 1, 0)
    assert best.options.dla_only and "cut-ends" in best.rewrites and best.ends_ms > 0
    assert len(best.options.io) == 5 and {p.format for p in best.options.io} <= set(NATIVE_FORMATS)
    assert 0 < best.drift < 0.05


def test_a_tight_limit_on_drift_lifts_layers_to_fp16(searched, tmp_path):
    folder, loose = searched
    options = {"calib": folder / "samples.npy", "goal": Goal(max_drift=0.001), **SIMULATED}
    best = dlasplit.search(folder / "source.onnx", tmp_path / "s", dla_only=True, **options).best
    assert best.gpu_layers == 0 and best.drift <= 0.001 < loose.best.drift
    assert "fp16" in {layer.precision for layer in best.layers}


def test_the_bundles_three_models_give_the_original_outputs(searched, tmp_path):
    dlasplit.export(searched[0] / "study", out := tmp_path / "out")
    ends = json.loads((out / "plan.json").read_text())["ends"]
    batch = {"images": np.load(searched[0] / "samples.npy")[0]}
    assert ends["inputs"] == ["images"]
    values = batch
    for name in ends["before"], "model.onnx", ends["after"]:
        (values,) = run_on_host(out / name, [values])
    (expected,) = run_on_host(searched[0] / "source.onnx", [batch])
    assert list(values) == ends["outputs"] and drift(values, expected) < 1e-4


@pytest.mark.slow
def test_the_loader_joins_the_ends_with_a_rebuilt_engine(searched, tmp_path):
    dlasplit.export(searched[0] / "study", out := tmp_path / "out")
    double = os.environ | double_environment(tmp_path, computes=True)

    def run(*words):
        return subprocess.run(
            [sys.executable, *words], cwd=out, env=double, capture_output=True, text=True
        )

    assert run("build_engine.py").returncode == 0
    said = run("load_engine.py", "rebuilt.engine").stdout
    assert "The outputs are right" in said and "The model's ends take" in said
    after = onnx.load(out / "after.onnx")
    next(node for node in after.graph.node if node.op_type == "Sigmoid").op_type = "Tanh"
    onnx.save(after, out / "after.onnx")
    assert run("load_engine.py", "rebuilt.engine").returncode == 1


def test_trtexec_gets_no_fallback_and_its_script_reads_back(searched, tmp_path, caplog):
    study, script = searched[0] / "study", tmp_path / "out/trtexec/build.sh"
    dlasplit.export(study, tmp_path / "out", runtime="trtexec")
    assert "Run before.onnx and after.onnx yourself" in caplog.text
    flags = {word.partition("=")[0] for word in shlex.split(script.read_text())}
    assert {"--useDLACore", "--inputIOFormats", "--outputIOFormats"} <= flags
    assert not {"--allowGPUFallback", "--layerDeviceTypes"} & flags
    script.write_text(f"{script.read_text()}# edited\n")
    dlasplit.plan(study, tmp_path / "plan.yaml")
    for file in script, tmp_path / "plan.yaml", tmp_path / "out":
        assert dlasplit.measure(study, file).trial == searched[1].best.trial


def test_validation_is_of_the_whole_models_outputs(tmp_path):
    model, images = save(classifier(), tmp_path), write_scenes(tmp_path / "images", 12, (64, 64))
    options = {"calib": images, "validate": images, "space": "yolo", **SIMULATED}
    best = dlasplit.search(model, tmp_path / "study", dla_only=True, **options).best
    assert best.gpu_layers == 0 and best.validation.metric == "top1" and best.validation.value > 0.8


@pytest.mark.parametrize("sampler", ["random", "tpe"])
def test_other_samplers_spend_no_trial_on_plans_that_fall_back(tmp_path, sampler):
    model, options = save(classifier(), tmp_path), {"timing_only": True, **SIMULATED}
    summary = dlasplit.search(model, tmp_path / "s", dla_only=True, sampler=sampler, **options)
    own = set(range(8)) - {baseline.trial for baseline in summary.baselines.values()}
    plans = [dlasplit.plan(tmp_path / "s", tmp_path / "plan.yaml", trial=number) for number in own]
    assert {plan.gpu_layers for plan in plans} == {0}


def test_no_other_search_cuts_unless_the_space_file_asks(tmp_path):
    model, options = save(small_yolo(), tmp_path), {"timing_only": True, **SIMULATED}
    goal = Goal(minimize="gpu-time", max_latency_ms=50)
    whole = dlasplit.search(model, tmp_path / "whole", goal=goal, runtime="python", **options)
    assert "cut-ends" not in whole.best.rewrites
    with pytest.raises(InputError, match="Search with --dla-only"):
        dlasplit.export(tmp_path / "whole", tmp_path / "out", runtime="cudla")
    (space := tmp_path / "space.yaml").write_text("cut_ends: true")
    cut = dlasplit.search(
        model, tmp_path / "cut", goal=goal, runtime="python", space=space, **options
    )
    assert cut.best.gpu_layers == 0 < whole.best.gpu_layers


@pytest.mark.parametrize("runtime", ["deepstream", "triton", "ultralytics"])
def test_a_runtime_without_those_formats_is_refused_first(tmp_path, runtime):
    with pytest.raises(InputError, match=f"{runtime} cannot take the DLA's own I/O formats"):
        dlasplit.search(
            save(classifier(), tmp_path),
            tmp_path / "s",
            dla_only=True,
            runtime=runtime,
            **SIMULATED,
        )


@pytest.mark.slow
@pytest.mark.parametrize(("width", "is_refused"), [(160, True), (80, False)])
def test_a_convolution_is_split_only_once_a_build_has_refused_it(tmp_path, width, is_refused):
    net = OnnxBuilder()
    x = net.conv(net.input("x", 1, 512, 80, width), 256, 3)
    options = {"board": "sim:agx-orin@8.5", "timing_only": True, "trials": 8}
    for flag in False, True:
        study = tmp_path / str(flag)
        best = dlasplit.search(save(net.model(x), tmp_path), study, dla_only=flag, **options).best
        assert best.dla_share > 0.5 and ("large-conv" in best.rewrites) == is_refused


@pytest.mark.slow
def test_a_scenario_asks_for_it_model_by_model(tmp_path):
    save(small_yolo(), tmp_path, "detector.onnx"), save(classifier(), tmp_path, "classes.onnx")
    (scenario := tmp_path / "robot.yaml").write_text(
        "models:\n"
        "  - {name: detector, model: detector.onnx, fps: 30, dla_only: true}\n"
        "  - {name: classes, model: classes.onnx, fps: 30}\n"
    )
    dlasplit.search(scenario, tmp_path / "study", board="sim:agx-orin", timing_only=True)
    dlasplit.export(tmp_path / "study", out := tmp_path / "out")
    plans = {
        p.parent.name.partition("-")[0]: json.loads(p.read_text()) for p in out.glob("*/plan.json")
    }
    assert plans["detector"]["options"]["dla_only"] and plans["detector"]["ends"]["after"]
    assert "ends" not in plans["classes"]

    dlasplit.export(tmp_path / "study", out, runtime="cudla")
    assert [path.parent.name.partition("-")[0] for path in out.glob("*/cudla")] == ["detector"]


@pytest.mark.slow
def test_a_whole_scenario_can_leave_the_gpu_alone(tmp_path):
    save(classifier(), tmp_path, "net.onnx")
    models = [f"  - {{name: {name}, model: net.onnx, fps: 30}}" for name in ("left", "right")]
    (scenario := tmp_path / "robot.yaml").write_text("\n".join(["models:", *models]))
    found = dlasplit.search(scenario, tmp_path / "study", board="sim:agx-orin", dla_only=True)
    assert found.deployment.gpu_busy == 0 and all(e.ends_ms for e in found.deployment.engines)
    assert "The figures of left leave out its ends" in found.deployment_verdict


def test_a_study_passes_the_flag_on_and_is_not_exported_for_triton(searched, tmp_path):
    folder, _ = searched
    options = {"calib": folder / "samples.npy", "board": "sim:agx-orin", "trials": 1}
    again = dlasplit.search(
        folder / "source.onnx", tmp_path / "s", start_from=folder / "study", **options
    )
    assert again.best.gpu_layers == 0
    with pytest.raises(InputError, match="triton cannot take the DLA's own I/O formats"):
        dlasplit.export(folder / "study", tmp_path / "out", runtime="triton")


def test_ends_that_would_change_the_choice_or_break_the_limit_are_named(tmp_path, monkeypatch):
    def slow_unless_decoded(ends, *_):
        return 0.01 if "yolo-decode" in ends[0].name else 9.0

    monkeypatch.setattr(cutting, "time_ends", slow_unless_decoded)
    options = {"timing_only": True, "goal": Goal(max_latency_ms=5), "board": "sim:agx-orin"}
    summary = dlasplit.search(
        save(small_yolo(), tmp_path), tmp_path / "s", dla_only=True, **options
    )
    notes = " ".join(study_notes(summary))
    assert "would break the limit of 5 ms" in notes and "x with its ends" in notes
    other = int(re.search(r"With the ends, trial (\d+)", notes)[1])
    assert "yolo-decode" in dlasplit.export(tmp_path / "s", tmp_path / "out", trial=other).rewrites
