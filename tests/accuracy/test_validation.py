"""`--validate`, and the command `validate`."""

import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import dlasplit
from dlasplit import Goal, InputError, NoPlanError, RunError
from dlasplit.selection.snapshot import Snapshot
from dlasplit.study import validation_set
from dlasplit.study.folder import StudyFolder
from dlasplit_spaces.accuracy.batches import read_batches, write_batches
from dlasplit_spaces.samples.finding import find_all_samples
from dlasplit_spaces.samples.images import ImageReader
from dlasplit_spaces.space.definition import ImageSection
from dlasplit_spaces.zoo.scenes import write_scenes
from dlasplit_workers.board import Failure
from tests.support import tails
from tests.support.boards import Scripted
from tests.support.commands import call
from tests.support.exports import graph_of
from tests.support.models import classifier, save

SET_SIZE = 25


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("images"), SET_SIZE, (96, 64))


@pytest.fixture
def search(model, study, images, tmp_path, monkeypatch):
    monkeypatch.setattr(validation_set, "MOST_BATCHES", 10)

    def run(board=None, *, onnx=None, **options):
        options = {"calib": images, "validate": images, "space": "yolo", "trials": 4, **options}
        path = save(onnx, tmp_path) if onnx else model
        return dlasplit.search(path, study, board=board or Scripted(), **options)

    return run


def wrong_on_the_set(is_wrong):
    """A board on which some plans get every fifth sample of the validation set wrong."""

    def override(job, _):
        if job.inputs and is_wrong(job.plan):
            batches = list(read_batches(file := job.folder / "outputs.npz"))
            signs = [1 if number % 5 else -1 for number in range(len(batches))]
            pairs = zip(signs, batches, strict=True)
            write_batches(file, [{n: sign * y for n, y in b.items()} for sign, b in pairs])

    return Scripted(override)


def int8_share(plan):
    return np.mean([choice.precision == "int8" for choice in plan.layers.values()])


def test_the_finalists_run_every_sample_and_the_manifest_records_it(search, study, tmp_path, capfd):
    board = wrong_on_the_set(lambda plan: True)
    summary = search(board)
    found = summary.best.validation
    assert summary.baselines["fallback-fp16"].validation.drop == pytest.approx(0.2)
    assert (found.metric, found.samples, found.fp32_value) == ("top1", SET_SIZE, 1)
    assert found.drop > 0.19 and found.value == pytest.approx(1 - found.drop)
    assert 0 < found.drop_interval[0] < found.drop < found.drop_interval[1] < 2 * found.drop
    assert sum(bool(job.inputs) for job in board.built) == 2 * 3  # two fallbacks, in three chunks
    assert not (study / "trials/validation").exists()
    assert "FP32's own answers stood in" in " ".join(call(capfd, "status", study).out.split())
    dlasplit.export(study, tmp_path / "out")
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert manifest["result"]["validation"]["drop"] == found.drop


def test_a_finalist_that_breaks_the_limit_gives_way_to_a_plan_with_less_int8(search, study):
    board = wrong_on_the_set(lambda plan: int8_share(plan) > 0.9)
    summary = search(board, goal=Goal(metric="top1", max_metric_drop=0.1), trials=10)
    assert summary.goal.max_drift is None
    validated = [trial for trial in Snapshot.of(StudyFolder(study)).trials if trial.validation]
    assert max(trial.validation.drop for trial in validated) >= 0.2
    assert summary.best.validation.drop == summary.best.metric_drop <= 0.1
    assert summary.best.latency_ms < summary.baselines["fallback-fp16"].latency_ms


def test_rows_that_only_fill_the_last_batch_do_not_count(search, tmp_path, monkeypatch):
    (tmp_path / "seen.py").write_text(
        "NAMES = []\n"
        "def metric(outputs, expected, names):\n"
        "    assert [len(rows) for rows in outputs.values()] == [len(names)]\n"
        "    NAMES.extend(names)\n"
        "    return 1\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    best = search(onnx=classifier(batch=4), goal=Goal(metric="seen:metric"), calib=None).best
    assert best.validation.samples == len(set(__import__("seen").NAMES)) == SET_SIZE


@pytest.mark.parametrize(
    ("model", "metric"), [(tails.with_plugin(), "map"), (tails.with_argmax(), "miou")]
)
def test_the_metric_sees_the_outputs_behind_the_tail(search, model, metric):
    found = search(onnx=model).best.validation
    assert (found.metric, found.fp32_value) == (metric, pytest.approx(1))
    assert 0.5 < found.value < 1


def test_pixels_become_the_very_inputs_that_calibration_reads(images, tmp_path):
    how = ImageSection(preset="imagenet", channels="bgr")
    graph = graph_of(classifier(batch=2))
    samples = find_all_samples(graph, [images], how, tmp_path)
    write_batches(tmp_path / "set.npz", samples.batches(), samples.pixels)
    assert (tmp_path / "set.npz").stat().st_size < 1.1 * 26 * 3 * 64 * 64
    floats = ImageReader(graph, how).samples([(s.name, (s.file,)) for s in samples.each], SET_SIZE)
    for found, wanted in zip(read_batches(tmp_path / "set.npz"), floats.batches(), strict=True):
        assert found["images"].dtype == np.float32
        assert found["images"] == pytest.approx(wanted["images"], abs=1e-5)


def test_a_finished_study_is_validated_by_the_command(search, study, images, tmp_path, capfd):
    summary = search(validate=None)
    assert "no validation set" in call(capfd, "validate", study, "--board", "sim:agx-orin").err
    (labels := tmp_path / "val.txt").write_text("".join(f"{f.name} 3\n" for f in images.iterdir()))
    flags = "--validate", images, "--labels", labels, "--board", "sim:agx-orin", "--json"
    answer = call(capfd, "validate", study, *flags, "--trial", 2, "--metric", "TOP1").json
    assert (answer["trial"], answer["validation"]["labelled"]) == (2, True)
    assert answer["validation"]["samples"] == SET_SIZE
    after = dlasplit.status(study)
    assert after.best == summary.best
    assert [bool(result.validation) for result in after.baselines.values()].count(True) == 1


def test_a_later_validation_can_rule_the_best_plan_out_and_the_search_goes_on(
    search, study, images
):
    best = search(validate=None, goal=Goal(metric="top1", max_metric_drop=0.18)).best
    with pytest.raises(NoPlanError, match=f"Trial {best.trial} breaks the limit of 0.18"):
        dlasplit.validate(study, images, board=wrong_on_the_set(lambda plan: True))
    assert dlasplit.status(study).best.trial != best.trial
    assert dlasplit.resume(study, board=Scripted()).best.validation.samples == SET_SIZE


def test_a_study_with_no_best_plan_can_still_have_a_trial_validated(search, study, images):
    with pytest.raises(NoPlanError):
        search(validate=None, goal=Goal(max_latency_ms=1e-6))
    with pytest.raises(NoPlanError, match="`--trial` takes any trial"):
        dlasplit.validate(study, images, board=Scripted())
    assert dlasplit.validate(study, images, trial=0, board=Scripted()).validation.samples


def test_another_set_or_metric_changes_nothing_in_the_study(search, study, images):
    board = wrong_on_the_set(lambda plan: int8_share(plan) > 0.9)
    before = search(board, goal=Goal(max_metric_drop=0.1))
    failed = before.baselines["fallback-int8"]
    assert before.goal.metric == "top1" and failed.metric_drop > 0.1
    again = partial(dlasplit.validate, study, trial=failed.trial, board=Scripted())
    assert again(min(images.iterdir())).validation.samples == 1
    assert again(metric=f"{__name__}:constant").validation.value == 7
    assert dlasplit.status(study) == before


def constant(outputs, expected, names):
    return 7


def test_a_set_may_move_and_one_that_changes_is_run_again(search, study, images, tmp_path, caplog):
    first = search(validate=shutil.copytree(images, tmp_path / "old")).best.validation
    moved = (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(InputError, match="give its new place to `dlasplit validate"):
        dlasplit.resume(study, board=Scripted())
    assert dlasplit.validate(study, moved, board=Scripted()).validation == first
    dlasplit.resume(study, board=(idle := Scripted()))
    assert not idle.built
    min(moved.iterdir()).unlink()
    assert dlasplit.resume(study, board=Scripted()).best.validation.samples == SET_SIZE - 1
    assert "The validation set has changed" in caplog.text


def test_two_folders_with_the_same_names_are_told_apart(search, tmp_path):
    folders = [write_scenes(tmp_path / name, 2, (96, 64)) for name in ("day", "night")]
    (labels := tmp_path / "val.txt").write_text(
        "".join(f"{folder.name}/{file.name} 3\n" for folder in folders for file in folder.iterdir())
    )
    assert search(validate=folders, labels=labels, trials=2).best.validation.samples == 4


@pytest.mark.parametrize(
    ("board", "message"),
    [
        (Scripted(lambda job, _: job.inputs and Failure("crashed", "Bang.")), "failed: Bang"),
        (
            Scripted(lambda job, _: job.inputs and (job.folder / "outputs.npz").unlink()),
            "not leave",
        ),
    ],
)
def test_a_validation_that_fails_loses_no_trial_and_is_resumed(search, study, board, message):
    with pytest.raises(RunError, match=message):
        search(board)
    again = Scripted()
    assert dlasplit.resume(study, board=again).best.validation.samples == SET_SIZE
    assert all(job.inputs for job in again.built)


def test_what_cannot_be_validated_is_refused_before_any_build(search, study, images, tmp_path):
    first, *others = sorted(images.iterdir())
    (labels := tmp_path / "val.txt").write_text("".join(f"{file.name} 3\n" for file in others))
    for options, message in (
        ({"labels": labels}, first.name),
        ({"labels": labels, "validate": None}, "Name one with --validate"),
        ({"validate": tmp_path / "absent"}, "absent, of the validation set, does not exist"),
        ({"goal": Goal(metric="top1"), "validate": None}, "go together"),
        ({"goal": Goal(max_metric_drop=0.1), "validate": None}, "go together"),
        ({"goal": Goal(metric="math:sqrt")}, "It is called with the outputs"),
        ({"board": Scripted(runs_inputs=False)}, "cannot run a validation set"),
    ):
        with pytest.raises(InputError, match=message):
            search(**options)
        assert not study.exists()


def test_no_limit_on_drift_is_a_choice_for_search_and_for_export(model, study, images, capfd):
    flags = "--board", "sim:agx-orin", "--space", "yolo", "--calib", images, "--trials", 2, "--json"
    summary = call(capfd, "search", model, "--study", study, *flags, "--max-drift", "None").json
    assert summary["goal"]["max_drift"] is None and summary["best"]["drift"] > 0
    assert Goal(max_drift="none") == replace(Goal(), max_drift=float("inf"))
    export = "export", study, "--out", study.with_name("out"), "--max-drift"
    assert [call(capfd, *export, bound).status for bound in ("1e-9", "none")] == [3, 0]
