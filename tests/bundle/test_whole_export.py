"""From a search to each runtime's files."""

import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import onnx
import pytest

import dlasplit
from dlasplit.bundle.contents import files_in
from dlasplit.client.download import fetch_bundle
from dlasplit_spaces.runtimes import Runtime
from tests.support.boards import Scripted
from tests.support.models import classifier, save


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("searched"), classifier()
    onnx.helper.set_model_props(model, {"task": "classify", "stride": "1", "names": "{0: 'a'}"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DLASPLIT_LOCK_DIR", str(folder))
        dlasplit.search(save(model, folder), folder / "study", board=Scripted(), trials=3)
    return folder / "study"


def test_one_runtime_replaces_another(searched, bundle):
    for runtime in (name for name in get_args(Runtime) if name != "cudla"):
        dlasplit.export(searched, bundle, runtime=runtime)
        folders = [path.name for path in bundle.iterdir() if path.is_dir()]
        assert folders == ([] if runtime == "python" else [runtime])
        listed = json.loads((bundle / "manifest.json").read_text())["sha256"]
        assert {*map(Path, listed), Path("manifest.json")} == set(files_in(bundle))
        for name in listed:
            assert bytes(bundle.parent) not in (bundle / name).read_bytes()


@pytest.mark.parametrize(
    ("runtime", "loaded"),
    [
        ("deepstream", "model.engine"),
        ("triton", "triton/*/1/model.plan"),
        ("ultralytics", "ultralytics/model.engine"),
    ],
)
def test_the_readme_rebuilds_the_engine_that_the_runtime_loads(searched, bundle, runtime, loaded):
    dlasplit.export(searched, bundle, runtime=runtime)
    (bundle / "build_engine.py").write_text("import sys; open(sys.argv[2], 'w').write('renewed')")
    commands = (bundle / runtime / "README.md").read_text().rpartition("```sh")[2].strip("`\n")
    subprocess.run(["sh", "-ec", commands], cwd=bundle, check=True)
    assert next(bundle.glob(loaded)).read_bytes().endswith(b"renewed")


def test_an_edited_config_is_never_lost_or_passed_off_as_new(searched, bundle, caplog):
    dlasplit.export(searched, bundle, runtime="deepstream")
    (config := bundle / "deepstream/nvinfer.txt").write_text("mine")
    caplog.set_level("INFO", "dlasplit")
    caplog.clear()
    with pytest.raises(dlasplit.InputError, match=r"its own deepstream/nvinfer\.txt"):
        dlasplit.export(searched, bundle, runtime="deepstream")
    assert "Next" not in caplog.text
    dlasplit.export(searched, bundle, runtime="triton")
    assert config.read_text() == "mine" and "Kept deepstream/nvinfer.txt" in caplog.text


def test_a_models_metadata_outlives_the_search(searched, bundle):
    dlasplit.export(searched, bundle, runtime="ultralytics")
    header = json.loads((bundle / "ultralytics/header.json").read_text())
    assert (header["task"], header["imgsz"], header["dla"]) == ("classify", [64, 64], "0")


def test_a_nested_bundle_is_downloaded_whole(searched, bundle, tmp_path):
    sent = dlasplit.export(searched, tmp_path / "sent", runtime="triton")
    data = Path(shutil.make_archive(tmp_path / "sent", "zip", tmp_path / "sent")).read_bytes()
    answer = SimpleNamespace(iter_content=lambda size: [data], headers={})
    assert fetch_bundle(SimpleNamespace(ask=lambda *_, **__: answer), "", {}, bundle) == sent
    assert files_in(bundle) == files_in(tmp_path / "sent")
