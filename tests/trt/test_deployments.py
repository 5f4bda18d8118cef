"""Joint runs on the double, and the exported runner under JetPack 5's own Python."""

import json
import subprocess
from dataclasses import replace

import pytest

import dlasplit
from dlasplit.boards import DeployedEngine
from dlasplit_workers.trt import joint_run
from tests.support.tensorrt import journal, python38


@pytest.fixture(autouse=True)
def _short_runs(monkeypatch):
    monkeypatch.setattr(joint_run, "SHORTEST_S", 0.5)
    monkeypatch.setattr(joint_run, "LONGEST_S", 0.5)


def deployed(bench, *places):
    bench.measure(plan := bench.plan("dla:fp16"))
    file = bench.last.folder / "model.engine"
    engines = (
        DeployedEngine(workload=bench.workload, plan=plan, engine=file, **place) for place in places
    )
    return replace(bench.job(plan, engine=file), deployment=tuple(engines))


@pytest.mark.parametrize(("arrangement", "processes"), [("processes", 2), ("threads", 1)])
def test_each_copy_is_loaded_on_its_core_as_it_will_be_deployed(bench, arrangement, processes):
    job = deployed(bench, {"dla_core": 1, "copies": 2, "fps": 50}, {"dla_core": 0, "fps": 50})
    earlier = len(bench.loads) + 1  # the job's own engine is also timed alone
    assert len(bench.board.measure(replace(job, arrangement=arrangement)).joint_run.engines) == 2
    assert sorted(load["core"] for load in bench.loads[earlier:]) == [0, 1, 1]
    assert len({load["pid"] for load in bench.loads[earlier:]}) == processes


def test_a_set_that_cannot_be_loaded_is_a_named_outcome(bench, tmp_path):
    job = deployed(bench, {"dla_core": 0}, {"dla_core": 1})
    (other := tmp_path / "other.engine").write_text(json.dumps({**bench.engine, "version": "1"}))
    deployment = job.deployment[0], replace(job.deployment[1], engine=other)
    assert bench.board.measure(replace(job, deployment=deployment)).kind == "load-failed"


@pytest.mark.slow
def test_the_exported_runner_plays_the_deployment_and_says_what_is_late(
    bench, model, study, tmp_path
):
    bench.use(version="8.5", python=python38())
    entries = (f"- {{name: {name}, model: {model}, fps: 20, deadline_ms: 900}}\n" for name in "ab")
    (path := tmp_path / "two.yaml").write_text(f"models:\n{''.join(entries)}")
    (space := tmp_path / "space.yaml").write_text("precisions: [fp16]\nrewrites: none")
    summary = dlasplit.search(path, study, space=space, trials=2)
    dlasplit.export(
        study, out := tmp_path / "out", trial=summary.deployment_baselines["fallback"].trial
    )

    def play():
        command = [python38(), out / "run_deployment.py", "--seconds", "1", "--json"]
        return subprocess.run(command, capture_output=True, text=True)

    ran = play()
    assert ran.returncode == 0 and json.loads(ran.stdout)["throughput_fps"] == pytest.approx(
        40, rel=0.1
    )
    assert sorted(load["core"] for load in journal(bench.folder, "load")[-2:]) == [0, 1]
    file = out / "deployment.json"
    file.write_text(file.read_text().replace("900.0", "0.0001"))
    assert (late := play()).returncode == 3 and "a misses its deadline" in late.stderr
    (out / "b-dla1/model.engine").write_text(json.dumps({"version": "1"}))
    assert (broken := play()).returncode == 1 and "cannot load" in broken.stderr
