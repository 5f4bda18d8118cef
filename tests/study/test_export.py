import hashlib
import json

import pytest

import dlasplit
from dlasplit import Goal, InputError, NoPlanError
from dlasplit.boards import Failure, Identity
from tests.support.boards import Scripted, number_of


@pytest.fixture
def out(tmp_path):
    return tmp_path / "bundle"


@pytest.fixture
def searched(model, study):
    """Trial 0 is gpu-int8, 1 fallback-int8, 2 gpu-fp16, 3 fallback-fp16, and 4 has failed."""
    board = Scripted(
        lambda job, _: number_of(job) == 4 and Failure("crashed", "Oh."),
        identity=Identity(module="Bench", tensorrt="10.3.0"),
    )
    return dlasplit.search(model, study, board=board, timing_only=True, trials=5, sampler="random")


def read(path):
    return json.loads(path.read_text())


def test_a_bundle_holds_the_very_engine_and_hashes_of_all_its_files(searched, study, out):
    dlasplit.export(study, out, trial=3)
    manifest = read(out / "manifest.json")
    assert (manifest["format"], manifest["usable"], manifest["engine"]) == (1, True, "model.engine")
    assert (out / "model.engine").read_text().startswith("engine of 0003")
    files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in out.iterdir()}
    del files["manifest.json"]
    assert manifest["sha256"] == files
    assert {"model.onnx", "plan.json", "build_engine.py", "load_engine.py"} <= files.keys()
    pool = next(
        layer for layer in read(out / "plan.json")["layers"] if layer["op"] == "GlobalAveragePool"
    )
    assert (pool["asked"], pool["actual"]) == ("dla:fp16", "gpu:fp16")


def test_a_timing_only_engine_is_not_exported_as_usable(searched, study, out):
    dlasplit.export(study, out, trial=3)
    assert dlasplit.export(study, out) == searched.best
    assert not read(out / "manifest.json")["usable"]
    assert [path.name for path in out.glob("*.engine")] == ["timing-only.engine"]


def test_a_simulated_bundle_says_so_and_has_no_engine(model, study, out):
    dlasplit.search(model, study, board="sim:agx-xavier", trials=2)
    dlasplit.export(study, out)
    assert read(out / "manifest.json")["simulated"] and read(out / "plan.json")["simulated"]
    assert not list(out.glob("*.engine"))


def test_another_goal_picks_anew(searched, study, out):
    assert dlasplit.export(study, out, goal=Goal(min_dla_share=0)).dla_share == 0
    with pytest.raises(NoPlanError):
        dlasplit.export(study, out.with_name("none"), goal=Goal(max_gpu_time_ms=1e-6))
    assert not out.with_name("none").exists()


@pytest.mark.parametrize(("trial", "message"), [(4, "Trial 4 failed"), (5, "no trial 5")])
def test_a_trial_without_an_engine_is_refused(searched, study, out, trial, message):
    with pytest.raises(InputError, match=message):
        dlasplit.export(study, out, trial=trial)


def test_an_engine_that_changed_on_disk_is_refused(searched, study, out):
    (study / "trials/0003/model.engine").write_text("rot")
    with pytest.raises(InputError, match="has changed since it was measured"):
        dlasplit.export(study, out, trial=3)
    assert not out.exists()


def test_the_study_itself_is_no_place_for_a_bundle(searched, study):
    with pytest.raises(InputError, match="is the study itself"):
        dlasplit.export(study, study / ".." / study.name)


def test_nothing_of_the_users_is_overwritten(searched, study, out):
    dlasplit.export(study, out)
    (out / "notes.txt").write_text("mine")
    dlasplit.export(study, out, trial=2)
    (out / "load_engine.py").write_text("edited")
    before = {path: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(InputError, match=r"its own load_engine\.py"):
        dlasplit.export(study, out, trial=3)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    assert before[out / "notes.txt"] == b"mine"
