"""The engine with a JSON header that is exported for Ultralytics."""

import json
import os
import subprocess
import sys

import onnx
import pytest

from dlasplit import InputError
from tests.bundle.exporting import ENGINE, IMAGE, MIXED, chain, export_runtime, readme

EXPORTED = {
    "task": "detect",
    "stride": "32",
    "batch": "1",
    "imgsz": "[640, 640]",
    "names": str({0: "it's", 1: "café"}),
    "args": str({"dynamic": True, "nms": False}),
    "dla": "0",
}


def describe(bundle, metadata):
    model = onnx.ModelProto()
    onnx.helper.set_model_props(model, metadata)
    bundle.mkdir()
    onnx.save(model, bundle / "model.onnx")


def split(path):
    data = path.read_bytes()
    end = 4 + int.from_bytes(data[:4], "little", signed=True)
    return json.loads(data[4:end]), data[end:]


def test_the_header_has_the_exports_metadata_with_the_engines_shape_and_core(bundle):
    describe(bundle, EXPORTED)
    header, engine = split(export_runtime("ultralytics", bundle) / "model.engine")
    assert engine == ENGINE
    assert header == {
        "task": "detect",
        "stride": 32,
        "names": {"0": "it's", "1": "café"},
        "batch": 2,
        "channels": 3,
        "imgsz": [32, 48],
        "args": {"batch": 2, "dynamic": False, "nms": False},
        "dla": "1",
    }


def test_a_timing_only_gpu_engine(bundle):
    describe(bundle, EXPORTED)
    folder = export_runtime("ultralytics", bundle, {"stem": "gpu:int8"}, timing_only=True)
    (engine,) = folder.glob("*.engine")
    assert engine.name == "timing-only.engine" and "dla" not in split(engine)[0]


def test_the_readmes_command_finishes_a_bundle_without_an_engine(bundle):
    describe(bundle, EXPORTED)
    folder = export_runtime("ultralytics", bundle, engine=None)
    (bundle / "rebuilt.engine").write_bytes(ENGINE)
    python = os.environ.get("DLASPLIT_TEST_PYTHON38", sys.executable)
    script, target = "ultralytics/add_header.py", "ultralytics/model.engine"
    assert f"python3 {script} rebuilt.engine {target}" in readme(folder)
    for source in "rebuilt.engine", target:
        subprocess.run([python, "-I", script, source, target], cwd=bundle, check=True)
        assert split(bundle / target) == (json.loads((folder / "header.json").read_text()), ENGINE)
    failed = subprocess.run([python, script, "absent", target], cwd=bundle, capture_output=True)
    assert failed.returncode == 1 and failed.stderr.startswith(b"Cannot use absent")


def test_damaged_and_missing_metadata_is_told(bundle, caplog):
    describe(bundle, {"stride": "32", "names": "print(1)", "args": "[1]"})
    header, _ = split(export_runtime("ultralytics", bundle) / "model.engine")
    assert "names" not in header and "has no task, names" in caplog.text


def test_an_input_that_ultralytics_would_not_find_is_refused(bundle):
    with pytest.raises(InputError, match="this model takes 'x'"):
        export_runtime("ultralytics", bundle, graph=chain(list(MIXED), first=("x", IMAGE)))
