"""The scripts that are exported for trtexec."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from dlasplit_spaces.graph.records import Tensor
from dlasplit_spaces.plan import BuildOptions, Port
from tests.bundle.exporting import MIXED, chain, export_runtime, readme

_PLAIN = chain(list(MIXED))
MASKED = {
    "graph": replace(
        _PLAIN, tensors={**_PLAIN.tensors, "mask": Tensor((2,), "bool")}, inputs=("images", "mask")
    ),
    "options": BuildOptions(io=(Port("images", "fp16", "chw16"),)),
}


def flags(script, *more):
    """Return the flags that a script gives trtexec when it is run from another folder."""
    echo = script.parents[2] / "echo-arguments"
    echo.write_text("#!/bin/sh\nprintf '%s\\0' \"$@\"\n")
    echo.chmod(0o755)
    environment = os.environ | {"TRTEXEC": str(echo)}
    said = subprocess.check_output(["sh", script, *more], env=environment, cwd=echo.parent)
    return dict(word.partition("=")[::2] for word in said.decode().split("\0")[:-1])


def test_the_scripts_find_their_files_after_a_move(bundle, tmp_path):
    export_runtime("trtexec", bundle, files=("calibration.cache", "timing.cache", "model.onnx"))
    moved = bundle.rename(tmp_path / "it's moved")
    run, build = flags(moved / "trtexec/run.sh", "--duration=9"), flags(moved / "trtexec/build.sh")
    assert Path(run["--loadEngine"]).samefile(moved / "model.engine")
    assert (run["--useDLACore"], run["--duration"]) == ("1", "9")
    assert Path(build["--onnx"]).samefile(moved / "model.onnx")
    assert Path(build["--calib"]).samefile(moved / "calibration.cache")
    assert Path(build["--timingCacheFile"]).read_text() == "timing.cache"
    for written in "--timingCacheFile", "--saveEngine":
        assert Path(build[written]).resolve().parent == moved / "trtexec"


def test_a_mixed_plan_names_each_precision_and_the_gpus_layers(bundle):
    build = flags(export_runtime("trtexec", bundle) / "build.sh")
    assert build["--layerPrecisions"] == "stem:int8,body:int8,head:fp32"
    assert build["--layerDeviceTypes"] == "body:GPU,head:GPU"
    assert (build["--useDLACore"], build["--precisionConstraints"]) == ("1", "prefer")
    assert {"--fp16", "--int8", "--allowGPUFallback"} <= build.keys()


def test_a_baseline_names_no_layer(bundle):
    folder = export_runtime(
        "trtexec", bundle, {"a,b": "dla:fp16"}, automatic=True, tensorrt="8.5.2.2"
    )
    build = flags(folder / "build.sh")
    assert {"--fp16", "--useDLACore", "--allowGPUFallback"} <= build.keys()
    assert not {"--layerPrecisions", "--layerDeviceTypes", "--int8", "--calib"} & build.keys()


def test_an_fp32_plan_for_the_gpu_asks_for_nothing_else(bundle):
    folder = export_runtime("trtexec", bundle, {"stem": "gpu:fp32"}, files=())
    given = flags(folder / "build.sh") | flags(folder / "run.sh")
    assert not {"--fp16", "--int8", "--useDLACore", "--memPoolSize", "--calib"} & given.keys()


def test_the_build_options(bundle):
    options = BuildOptions(
        tactic_sources=("cudnn",),
        workspace_mib=2_000_000,
        optimization_level=0,
        dla_sram_kib=256,
        sparse_weights=True,
        io=(Port("images", "int8", "dla_hwc4"), Port("scores", "fp16", "linear")),
    )
    graph = chain(list(MIXED))
    tensors = {**graph.tensors, "sizes": Tensor((2,), "int64")}
    graph = replace(graph, tensors=tensors, inputs=("sizes", "images"))
    folder = export_runtime("trtexec", bundle, graph=graph, options=options, tensorrt="8.6.2")
    build = flags(folder / "build.sh")
    assert build["--memPoolSize"] == "dlaSRAM:0.25,workspace:2000000"
    assert build["--tacticSources"].startswith("-CUBLAS,-CUBLAS_LT,+CUDNN,-")
    assert (build["--builderOptimizationLevel"], build["--sparsity"]) == ("0", "enable")
    assert build["--inputIOFormats"] == "int32:chw,int8:dla_hwc4"
    assert build["--outputIOFormats"] == "fp16:chw"


def test_names_stay_text(bundle, tmp_path):
    name = 'onnx::Conv "é" $(touch ran) `touch ran`;\n\\ {x}'
    build = flags(export_runtime("trtexec", bundle, {name: "gpu:fp16"}) / "build.sh")
    assert build["--layerPrecisions"] == f"{name}:fp16"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("layers", "settings", "reason"),
    [
        (MIXED, {"tensorrt": "8.5.2", "refused": ["head"]}, "to keep 'body' on the GPU"),
        ({"a,b": "gpu:fp16"}, {}, "comma, quote or star in 'a,b'"),
        ({"it's": "gpu:fp16"}, {}, "comma, quote or star"),
        ({"a*": "gpu:fp16"}, {}, "comma, quote or star"),
        ({"*": "gpu:fp16"}, {"tensorrt": "8.6.2"}, "comma, quote or star"),
        ({f"{n:0100}": "gpu:fp16" for n in range(1300)}, {}, "128 KiB"),
        (MIXED, {"files": ()}, "no calibration.cache"),
        (MIXED, {"tensorrt": "8.6.2", **MASKED}, "must list 'mask', and has no word for bool"),
    ],
)
def test_the_reason_that_there_is_no_command(bundle, caplog, layers, settings, reason):
    folder = export_runtime("trtexec", bundle, layers, **settings)
    assert {path.name for path in folder.iterdir()} == {"run.sh", "README.md"}
    assert reason in caplog.text and reason in readme(folder)


def test_tensorrt_8_5_builds_a_plan_whose_gpu_layers_fall_back_anyway(bundle):
    layers = {"a*": "dla:fp16", "pool": "gpu:fp16"}
    build = flags(
        export_runtime("trtexec", bundle, layers, tensorrt="8.5.2", refused=["pool"]) / "build.sh"
    )
    assert "--layerDeviceTypes" not in build and build["--layerPrecisions"] == "a*:fp16,pool:fp16"


def test_layers_that_a_name_does_not_reach(bundle, caplog):
    graph = chain(list(MIXED), last=("ids", Tensor((2,), "int64")), ops={"body": "Split"})
    build = flags(export_runtime("trtexec", bundle, graph=graph) / "build.sh")
    assert build["--layerPrecisions"] == "stem:int8,body:int8"
    assert "several layers of 'body'" in caplog.text


def test_a_timing_only_plan_without_an_engine(bundle):
    folder = export_runtime("trtexec", bundle, timing_only=True, engine=None)
    assert flags(folder / "run.sh")["--loadEngine"].endswith("/rebuilt-timing-only.engine")
    build = flags(folder / "build.sh")
    assert build["--saveEngine"].endswith("/timing-only.engine") and "--calib" not in build
    assert "timing only" in readme(folder) and "python3 build_engine.py" in readme(folder)
