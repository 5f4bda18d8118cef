"""Each archive holds a study as its format stored it, and the summary that it gave then.

Format N's `study-N` has a failed trial, an interrupted one, timings of finalists, INT8 scales and a
pin. Its `study-N-choices` has samples, three rewritten variants, I/O formats and runs under a load.
Its `study-N-validated` is of a model that ends in a plugin, and its finalists ran a validation set.
Its `study-N-started` has the costs of another study, and comes with the plan file of its best.
Its `study-N-typed` is for TensorRT 11, and comes with a bundle whose plan.json is in format 2.
Its `study-N-cut` is for the DLA alone with both ends cut off, and comes with a bundle for cuDLA.
"""

import json
import os
import runpy
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import dlasplit
from dlasplit.study.earlier_trials import read_earlier_trials
from dlasplit.study.folder import StudyFolder
from dlasplit.study.serialization import FORMAT
from dlasplit_workers.trt.plan_json import BUNDLE_SCRIPTS
from tests.support.boards import Scripted
from tests.support.tensorrt import double_environment, journal


@pytest.fixture(params=[f"{n}{kind}" for n in range(1, FORMAT + 1) for kind in ("", "-choices")])
def then(request, tmp_path):
    archive = Path(__file__).with_name(f"study-{request.param}.tar.xz")
    subprocess.run(["tar", "-xf", archive, "-C", tmp_path], check=True)
    return json.loads((tmp_path / "summary.json").read_text())


def shaped_like(then, now):
    """`now` without the keys that were added since."""
    if isinstance(then, dict):
        return {key: shaped_like(then[key], now[key]) for key in then}
    if isinstance(then, list):
        return [shaped_like(*pair) for pair in zip(then, now, strict=True)]
    return pytest.approx(now) if isinstance(now, float) else now


def test_it_opens_whole(then, study):
    assert shaped_like(then, asdict(dlasplit.status(study))) == then


def test_its_settings_and_its_space_are_written_again_under_the_same_keys(then, study):
    folder, names = StudyFolder(study), ("study.json", "space.json")
    before = [json.loads((study / name).read_text()) for name in names]
    folder.write_settings(folder.read_settings())
    folder.write_space(folder.read_space())
    for name, stored in zip(names, before, strict=True):
        assert shaped_like(stored, json.loads((study / name).read_text())) == stored


def test_it_exports_its_best_engine(then, study, tmp_path):
    assert dlasplit.export(study, tmp_path / "out").trial == then["best"]["trial"]
    engine = (tmp_path / "out/model.engine").read_text()
    assert engine.startswith(f"engine of {then['best']['trial']:04d}")


def test_it_resumes(then, study):
    before = then["trials"]
    after = dlasplit.resume(study, board=Scripted(), trials=sum(before.values()) + 1).trials
    assert after.complete == before["complete"] + before["interrupted"] + 1
    assert (after.failed, after.interrupted) == (before["failed"], 0)


@pytest.mark.parametrize("then", ["1-validated"], indirect=True)
def test_its_validations_are_kept_though_the_set_is_gone(then, study, tmp_path):
    found = then["best"]["validation"]
    assert shaped_like(then, asdict(dlasplit.status(study))) == then and found["samples"] == 6
    dlasplit.export(study, tmp_path / "out")
    assert json.loads((tmp_path / "out/manifest.json").read_text())["result"]["validation"] == found
    with pytest.raises(dlasplit.InputError, match="of the validation set, does not exist"):
        dlasplit.resume(study, board=Scripted(), trials=5)


@pytest.mark.parametrize("then", ["1-started"], indirect=True)
def test_its_plan_file_and_the_costs_that_it_took_over_still_read(then, study, tmp_path):
    assert dlasplit.measure(study, tmp_path / "plan.yaml").trial == then["best"]["trial"]
    folder = StudyFolder(study)
    assert len(read_earlier_trials(folder, folder.read_space())) == 8
    assert dlasplit.resume(study, board=Scripted(), trials=9).trials.complete > 4


@pytest.mark.parametrize("then", [str(n) for n in range(1, FORMAT + 1)], indirect=True)
def test_it_finishes_the_budget_that_it_was_stored_with(then, study):
    trials = dlasplit.resume(study, board=Scripted()).trials
    assert (trials.complete, trials.failed, trials.interrupted) == (8, 1, 0)


@pytest.mark.parametrize("then", ["1-typed"], indirect=True)
def test_a_typed_study_opens_and_its_bundle_is_read_and_built(then, study, tmp_path):
    assert shaped_like(then, asdict(dlasplit.status(study))) == then
    bundle = tmp_path / "bundle"
    assert dlasplit.measure(study, bundle).trial == then["best"]["trial"]
    for script in BUNDLE_SCRIPTS:
        shutil.copy(script, bundle)
    double = os.environ | double_environment(tmp_path, version="11.4")
    subprocess.run([sys.executable, bundle / "build_engine.py"], env=double, check=True)
    assert journal(tmp_path, "build")[0]["is_adjusted"]


@pytest.mark.parametrize("then", ["1-cut"], indirect=True)
def test_a_cut_study_opens_goes_on_and_exports_its_ends(then, study, tmp_path):
    assert shaped_like(then, asdict(dlasplit.status(study))) == then
    bundle, out = tmp_path / "bundle", tmp_path / "out"
    assert dlasplit.measure(study, bundle).trial == then["best"]["trial"]
    dlasplit.export(study, out)
    for name in "before.onnx", "after.onnx":
        assert (out / name).read_bytes() == (bundle / name).read_bytes()
    packing = runpy.run_path(shutil.copy(out / "cudla/packing.py", bundle / "cudla"))
    for name, tensor in packing["TENSORS"].items():
        assert len(packing["pack"](name, np.zeros(tensor["shape"]))) == tensor["bytes"] > 0
    resumed = dlasplit.resume(study, trials=6)
    assert resumed.trials.complete == 6 and resumed.best.gpu_layers == 0
