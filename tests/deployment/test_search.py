"""Whole searches for a deployment on simulated boards, and what is exported from them."""

import json
import re
import signal
import sqlite3
from dataclasses import replace

import pytest

import dlasplit
from dlasplit import Goal, InputError, NoPlanError, RunError
from dlasplit.boards import Failure
from dlasplit_spaces.zoo.scenes import write_scenes
from tests.deployment.conftest import TWO
from tests.support.boards import Scripted
from tests.support.browser import chromium, visiting
from tests.support.commands import call, finish, run, start, wait_for
from tests.support.models import classifier, save

QUICK = {"space": "placement", "timing_only": True}


@pytest.fixture(scope="module")
def searched(models, tmp_path_factory):
    study, board = tmp_path_factory.mktemp("searched") / "study", Scripted(noise=0.005)
    return study, board, dlasplit.search(models / "two.yaml", study, board=board, trials=6, **QUICK)


def joint_jobs(board):
    return [job for job in board.built if job.deployment]


def test_the_best_keeps_every_deadline_with_less_of_the_gpu_than_each_baseline(searched):
    study, board, summary = searched
    best, (near, far) = summary.deployment, summary.deployment.engines
    assert summary == dlasplit.status(study) and best.simulated and summary.best is None
    assert (near.model, far.model) == ("near", "far") and near.meets_deadline and far.meets_deadline
    assert near.latency_p99_ms <= 2 and far.latency_p99_ms <= 5
    assert best.throughput_fps == pytest.approx(400 + 2 * 200, rel=0.01)
    assert best.joules_per_frame == pytest.approx(best.watts / 600, rel=0.01)
    assert list(summary.deployment_baselines) == ["gpu", "fallback"]
    assert all(best.gpu_busy < other.gpu_busy for other in summary.deployment_baselines.values())
    assert [one.dla_core for one in summary.deployment_baselines["fallback"].engines] == [0, 1]
    assert (near.deadline_ms, far.deadline_ms, near.timing_only) == (2, 5, True)
    assert max(summary.builds.values()) <= 6
    assert sum(not job.engine for job in board.built) == sum(summary.builds.values())


def test_the_best_was_run_twice_and_each_run_is_a_trial_of_optunas(searched):
    study, board, summary = searched
    layouts = [[(one.engine, one.dla_core) for one in job.deployment] for job in joint_jobs(board)]
    assert layouts.count(layouts[summary.deployment.trial]) == 2
    with sqlite3.connect(study / "study.db") as database:
        assert database.execute("select count(*) from trials").fetchone() == (len(layouts),)


def test_the_bundle_has_each_engine_with_its_core_in_every_file(searched, tmp_path):
    study, _, summary = searched
    fallback = summary.deployment_baselines["fallback"]
    out = tmp_path / "out"
    assert dlasplit.export(study, out, trial=fallback.trial) == fallback
    deployment = json.loads((out / "deployment.json").read_text())
    assert [one["dla_core"] for one in deployment["engines"]] == [0, 1]
    assert [one["deadline_ms"] for one in deployment["models"]] == [2, 5]
    for core, name in enumerate(("near-dla0", "far-dla1")):
        assert (out / deployment["engines"][core]["file"]).read_text().startswith("engine of")
        assert json.loads((out / name / "plan.json").read_text())["dla_core"] == core
        (triton,) = (out / name).glob("triton/*/config.pbtxt")
        assert f"device_id: {core} " in triton.read_text()
        (nvinfer,) = (out / name).glob("deepstream/nvinfer*.txt")
        assert f"use-dla-core={core}\n" in nvinfer.read_text()
        assert f"gie-unique-id={core + 1}\n" in nvinfer.read_text()
    dlasplit.export(study, out, trial=summary.deployment_baselines["gpu"].trial)
    assert sorted(path.name for path in out.iterdir() if path.is_dir()) == ["far-gpu", "near-gpu"]


def test_the_commands_for_one_model_say_where_its_study_is(searched, tmp_path, capfd):
    study = searched[0]
    assert str(study / "models") in "".join(call(capfd, "validate", study).err.split())
    assert call(capfd, "export", study, "--out", tmp_path, "--max-latency", 1).status == 2
    assert call(capfd, "logs", study).status == call(capfd, "stop", study).status == 0
    assert dlasplit.status(study / "models/near").best


@pytest.mark.slow
def test_the_report_draws_each_model_on_the_devices_that_it_uses(searched, tmp_path):
    dlasplit.report(searched[0], file := tmp_path / "report.html")
    with chromium() as browser, visiting(browser, file.as_uri()) as page:
        assert page.locator("h2").all_inner_texts()[:3] == ["best", "gpu", "fallback"]
        rows = [lane.locator("div").count() for lane in page.locator(".device").all()]
        assert rows[3:] == [2, 0, 0, 2, 1, 1]


def test_a_bundle_runs_as_it_is(searched, scenario, study):
    path = scenario(TWO.replace("model: far.onnx", "bundle: far-bundle"))
    exported = dlasplit.export(searched[0] / "models/far", path.with_name("far-bundle"))
    summary = dlasplit.search(path, study, board=(board := Scripted()), trials=4, **QUICK)
    far = summary.deployment.engines[1]
    assert (far.trial, far.dla_share, summary.builds["far"]) == (None, exported.dla_share, 0)
    assert all("bundle" in job.deployment[1].engine.parts for job in joint_jobs(board))
    dlasplit.export(study, out := path.with_name("out"))
    assert far.timing_only and list(out.glob("far-dla1/triton/*/config.pbtxt"))
    assert json.loads((out / "far-dla1/plan.json").read_text())["dla_core"] == 1
    assert "all but the bundles" in summary.deployment_verdict
    with pytest.raises(InputError, match="The bundle far is from simulated AGX Orin"):
        dlasplit.search(path, study.with_name("other"), board="sim:agx-xavier", **QUICK)


def test_rates_that_cannot_be_kept_exit_3_and_the_rates_that_are_offered_fit(
    scenario, study, capfd
):
    text = TWO.replace("400, deadline_ms: 2", "%g").replace("200", "%g")
    flags = "--board", "sim:agx-orin", "--space", "placement", "--timing-only", "--trials", 4
    ran = call(capfd, "search", scenario(text % (6000, 6000)), "--study", study, *flags, "--json")
    assert ran.status == 3 and ran.json["deployment"] is None
    assert not all(one["meets_deadline"] for one in ran.json["closest_deployment"]["engines"])
    advice = ran.json["advice"]
    assert "far keeps" in advice or "near keeps" in advice
    fps = float(advice.rpartition("far ")[2].rstrip("."))
    again = call(capfd, "search", scenario(text % (fps, fps)), "--study", f"{study}2", *flags)
    assert 300 < fps < 6000 and again.status == 0
    resumed = call(capfd, "resume", study, "--json").json
    assert (resumed["advice"], resumed["trials"]) == (advice, ran.json["trials"])
    number = int(re.search(r"--trial (\d+)", advice)[1])
    lowered = dlasplit.export(study, f"{study}3", trial=number).engines
    assert all(one.meets_deadline and one.fps == pytest.approx(fps, rel=0.01) for one in lowered)


def test_throughput_counts_images_and_beats_every_baseline(models, study, tmp_path):
    goal = Goal(maximize="throughput")
    summary = dlasplit.search(
        models / "far.onnx", study, board=Scripted(), goal=goal, trials=5, **QUICK
    )
    best, baselines = summary.deployment, summary.deployment_baselines
    assert best.throughput_fps == pytest.approx(2 * sum(one.fps for one in best.engines))
    assert list(baselines) == ["gpu", "fallback", "each-device"]
    assert [(one.dla_core, one.copies) for one in baselines["gpu"].engines] == [(None, 2)]
    assert [one.dla_core for one in baselines["each-device"].engines] == [None, 0, 1]
    assert best.throughput_fps >= max(one.throughput_fps for one in baselines.values())
    assert summary.trials.complete + summary.trials.failed <= 20
    dlasplit.export(study, tmp_path / "out", trial=baselines["gpu"].trial)
    (triton,) = tmp_path.glob("out/far-gpu/triton/*/config.pbtxt")
    assert "count: 2" in triton.read_text()


def test_energy_goes_by_the_measured_watts_and_may_stay_on_the_gpu(models, study):
    def searched_with(dla_watts):
        def override(job, measured):
            uses_dla = any(one.dla_core is not None for one in job.deployment)
            return uses_dla and replace(
                measured, joint_run=replace(measured.joint_run, watts=dla_watts)
            )

        options = {"goal": Goal(minimize="energy"), "fps": 1000, "trials": 4, **QUICK}
        return dlasplit.search(
            models / "far.onnx", f"{study}{dla_watts}", board=Scripted(override), **options
        )

    cheap, costly = searched_with(8), searched_with(30)
    assert (cheap.deployment.watts, cheap.deployment.engines[0].dla_core) == (8, 0)
    assert "less energy than on the GPU" in cheap.deployment_verdict
    assert costly.deployment.engines[0].dla_core is None
    assert 0 < costly.deployment.watts_above_idle < costly.deployment.watts
    assert "Stay on the GPU" in costly.deployment_verdict


@pytest.mark.parametrize(
    ("probed", "said"),
    [
        ({"runs_deployments": False}, "cannot run engines together"),
        ({"reads_power": False}, "chmod"),
    ],
)
def test_a_board_that_cannot_do_it_says_so_first(models, study, probed, said):
    board = Scripted(**probed)
    with pytest.raises(InputError, match=said):
        dlasplit.search(models / "two.yaml", study, board=board, goal=Goal(minimize="energy"))
    assert not board.built


def test_a_board_with_no_dla_runs_everything_on_the_gpu(models, study):
    summary = dlasplit.search(models / "two.yaml", study, board=Scripted(dla_cores=0), **QUICK)
    assert [one.dla_core for one in summary.deployment.engines] == [None, None]
    assert "has no DLA" in summary.deployment_verdict


def test_the_search_learns_how_many_loadables_can_be_loaded(models, study):
    def two_loadables(job, _):
        on_dla = [one for one in job.deployment if one.dla_core is not None]
        if (
            sum(len(board.inner.costs(one.workload).engine(one.plan).subgraphs) for one in on_dla)
            > 1
        ):
            return Failure("load-failed", "There is no memory for a loadable.")
        return None

    summary = dlasplit.search(
        models / "two.yaml", study, board=(board := Scripted(two_loadables)), trials=6, **QUICK
    )
    assert {failure.kind for failure in summary.failures} == {"load-failed"}
    assert (
        summary.failures[0].message.startswith("The baseline fallback")
        and len(summary.failures) <= 3
    )
    assert sum(one.dla_core is not None for one in summary.deployment.engines) == 1


def test_a_resume_tries_again_after_every_joint_run_failed(models, study):
    broken = Scripted(lambda job, _: job.deployment and Failure("crashed", "It crashed."))
    with pytest.raises(RunError, match="Every joint run failed"):
        dlasplit.search(models / "two.yaml", study, board=broken, trials=4, **QUICK)
    with pytest.raises(NoPlanError):
        dlasplit.export(study, study.with_name("out"))
    assert dlasplit.resume(study, board=Scripted()).deployment


@pytest.mark.slow
def test_the_chosen_engine_keeps_its_accuracy_and_is_validated(scenario, study):
    keys = "calib: images, validate: images, space: yolo, max_drift: 0.005, max_metric_drop: 0.1"
    path = scenario(f"models:\n- {{name: near, model: near.onnx, fps: 100, {keys}}}")
    write_scenes(path.with_name("images"), 12, (96, 64))
    (engine,) = dlasplit.search(path, study, board="sim:agx-orin", trials=5).deployment.engines
    chosen = dlasplit.export(study / "models/near", path.with_name("out"), trial=engine.trial)
    assert (
        chosen.drift
        <= 0.005
        < dlasplit.status(study / "models/near").baselines["fallback-int8"].drift
    )
    assert chosen.validation.samples == 12 and chosen.dla_share


@pytest.mark.slow
def test_a_killed_search_resumes_on_ray_boards_and_loses_no_build(scenario, study):
    flags = "--board", "sim:agx-orin", "--space", "placement", "--timing-only", "--trials", 6
    slow = {"DLASPLIT_SIM_BUILD_SECONDS": "0.4"}
    search = start("search", scenario(), "--study", study, *flags, env=slow)
    before = wait_for(study, lambda summary: summary.builds["far"] >= 2, search)
    search.send_signal(signal.SIGKILL)
    finish(search)
    first = dlasplit.status(study / "models/near").baselines
    after = run("resume", study, "--boards", 2, "--json").json
    assert not before.ended and after["deployment"] and max(after["builds"].values()) <= 6
    assert dlasplit.status(study / "models/near").baselines == first


def test_two_boards_studies_are_set_side_by_side(searched, models, study, capfd):
    other = dlasplit.search(models / "two.yaml", study, board="sim:orin-nx", trials=4, **QUICK)
    compared = dlasplit.compare(searched[0], study)
    assert (compared.a.deployment, compared.b.deployment) == (
        searched[2].deployment,
        other.deployment,
    )
    assert list(compared.identity) == ["module"]
    assert f"{other.deployment.watts:.2f}" in call(capfd, "compare", searched[0], study).out
    assert "Give two of a kind" in " ".join(
        call(capfd, "compare", study, study / "models/far").err.split()
    )


def test_a_free_batch_size_is_searched_within_the_limit_on_latency(study, tmp_path):
    model = save(classifier(blocks=1, batch="n"), tmp_path)
    options = {"board": "sim:agx-orin", "trials": 2, "space": "int8", "timing_only": True}
    free = dlasplit.search(model, study, goal=Goal(maximize="throughput"), **options)
    assert list(free.builds) == ["source@1", "source@4", "source@16"]
    assert {one.batch for one in free.deployment.engines} == {16}
    assert free.deployment.throughput_fps == pytest.approx(
        sum(one.fps for one in free.deployment.engines)
    )
    limit_ms = 0.9 * dlasplit.status(study / "models/source@16").baselines["gpu-int8"].latency_ms
    goal = Goal(maximize="throughput", max_latency_ms=limit_ms)
    limited = dlasplit.search(model, f"{study}2", goal=goal, **options).deployment
    assert all(one.batch < 16 and one.latency_p99_ms <= limit_ms for one in limited.engines)


@pytest.mark.parametrize(("budget", "builds"), [({"trials": 2}, 2), ({"time_s": 1e-6}, 1)])
def test_the_budget_limits_the_baselines_too(models, study, budget, builds):
    summary = dlasplit.search(
        models / "two.yaml", study, board=Scripted(), timing_only=True, **budget
    )
    assert summary.deployment and summary.builds == {"near": builds, "far": builds}


def test_a_loads_throughput_counts_images(models, study):
    board = Scripted(
        lambda job, found: (
            job.load and replace(found, under_load=replace(found.under_load, both_cores_fps=100))
        )
    )
    summary = dlasplit.search(models / "far.onnx", study, board=board, fps=30, trials=2, **QUICK)
    assert (summary.best.under_load.fps, summary.best.under_load.both_cores_fps) == (30, 200)
