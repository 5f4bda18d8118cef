import hashlib
import json
import os
import socket
from pathlib import Path

import psutil
import pytest

import dlasplit
from tests.support.cluster import running_head
from tests.support.commands import finish, run, start, wait_for

pytestmark = pytest.mark.slow

CLUSTER = '''
"""A board that notes the paths it is given, and leaves an engine of several chunks."""
import hashlib, json, os, pathlib, random, time
from dlasplit_workers.simulator.board import simulated_board

HERE = pathlib.Path(__file__).parent

class Board:
    def __init__(self):
        self.inner = simulated_board("agx-orin")
        self.probe = self.inner.probe

    def measure(self, job):
        model = hashlib.sha256(job.workload.model.read_bytes()).hexdigest()
        engine = job.engine or job.folder / "model.engine"
        if not job.engine:
            engine.write_bytes(random.Random(job.seed).randbytes(9_000_000))
            (job.folder / "layers.json").write_text("{}")
        note = {
            "paths": [str(job.workload.model), str(job.folder), str(engine)],
            "model": model,
            "engine": hashlib.sha256(engine.read_bytes()).hexdigest(),
            "again": bool(job.engine),
        }
        with (HERE / "jobs.jsonl").open("a") as file:
            print(json.dumps(note), file=file)
        return self.inner.measure(job)
'''

UNEVEN = '''
"""The first board to start a build hangs until the other has done four, and then dies."""
import os, pathlib, time
from dlasplit_workers.simulator.board import simulated_board

HERE = pathlib.Path(__file__).parent

class Board:
    def __init__(self):
        self.inner = simulated_board("agx-orin")
        self.probe = self.inner.probe

    def measure(self, job):
        try:
            (HERE / "slow").mkdir()
        except FileExistsError:
            (HERE / f"done-{job.seed}").touch()
            return self.inner.measure(job)
        while len(list(HERE.glob("done-*"))) < 4:
            time.sleep(0.1)
        os._exit(1)
'''


UNRULY = '''
"""Trial 1's plan ends the board's process in one of two ways, and trial 3's hangs."""
import os, pathlib, sys, time
from dlasplit_workers.simulator.board import simulated_board

HERE = pathlib.Path(__file__).parent

class Board:
    def __init__(self):
        self.inner = simulated_board("agx-orin")
        self.probe = self.inner.probe

    def measure(self, job):
        asked = str(job.plan.layers["/stem/Conv"]) if job.plan.automatic else None
        if asked == "dla:int8":
            if not (HERE / "exited").exists():
                (HERE / "exited").touch()
                sys.exit(3)
            os._exit(1)
        if asked == "dla:fp16":
            time.sleep(600)
        return self.inner.measure(job)

    def close(self):
        sys.exit(4)
'''


def test_plans_that_end_or_hang_a_boards_process_fail_and_the_rest_go_on(model, study, tmp_path):
    (tmp_path / "unruly.py").write_text(UNRULY)
    flags = ("--board", "unruly:Board", "--boards", 3, "--build-timeout", "1s", "--trials", 6)
    more = ("--timing-only", "--sampler", "random", "--min-dla-share", 0, "--json")
    ran = run("search", model, "--study", study, *flags, *more, cwd=tmp_path)
    failures = [(failure["trial"], failure["kind"]) for failure in ran.json["failures"]]
    assert failures == [(1, "crashed"), (3, "timed-out")]
    assert ran.json["trials"]["complete"] == 4
    assert "sys.exit(3)" in ran.err and "Traceback" not in ran.err


def test_search_and_export_on_a_separate_node_move_bytes_and_not_paths(model, study, tmp_path):
    node = tmp_path / "node"
    node.mkdir()
    (node / "shelf.py").write_text(CLUSTER)
    path = os.pathsep.join(filter(None, [str(node), os.environ.get("PYTHONPATH")]))
    on_node = {"XDG_CACHE_HOME": str(node / "cache"), "PYTHONPATH": path}
    with running_head(node, on_node, boards=2) as (address, token):
        where = ("--cluster", address, "--board", "shelf:Board", "--sampler", "random")
        ran = run("search", model, "--study", study, *where, "--trials", 5, "--json", env=token)
        assert ran.json["trials"]["complete"] == 5 and "on 2 boards" in ran.err
        assert not list((node / "cache/dlasplit/scratch").iterdir())
        assert run("export", study, "--out", tmp_path / "bundle").status == 0
        assert "on 1 board" in run("resume", study, "--boards", 1, env=token).err

    assert [path.read_text() for path in study.glob("trials/*/layers.json")] == ["{}"] * 5
    jobs = [json.loads(line) for line in (node / "jobs.jsonl").read_text().splitlines()]
    assert all(Path(path).is_relative_to(node) for job in jobs for path in job["paths"])
    exported = {
        name: hashlib.sha256((tmp_path / "bundle" / name).read_bytes()).hexdigest()
        for name in ("model.onnx", "model.engine")
    }
    assert (
        {job["model"] for job in jobs}
        == {hashlib.sha256(path.read_bytes()).hexdigest() for path in study.glob("model*.onnx")}
        > {exported["model.onnx"]}
    )
    assert [j["again"] for j in jobs if j["engine"] == exported["model.engine"]] == [
        False,
        True,
        True,
    ]


def test_a_free_board_is_refilled_and_a_lost_ones_plan_moves_on(model, study, tmp_path):
    (tmp_path / "uneven.py").write_text(UNEVEN)
    for shadow in ("workers.py", "optimizer.py", "search_spaces.py"):
        (tmp_path / shadow).write_text("raise SystemExit('the file of the user was imported')")
    flags = ("--board", "uneven:Board", "--boards", 2, "--timing-only", "--trials", 6, "--json")
    ran = run("search", model, "--study", study, *flags, cwd=tmp_path)
    assert (ran.json["trials"]["complete"], ran.json["trials"]["failed"]) == (6, 0)
    assert len(ran.json["baselines"]) == 4
    assert "Lost the board" in ran.err and "Traceback" not in ran.err


def test_a_private_ray_stays_on_loopback_and_dies_with_its_driver(model, study):
    flags = ("--board", "sim:agx-orin", "--boards", 2, "--timing-only", "--trials", 8)
    slow = {"DLASPLIT_SIM_BUILD_SECONDS": "1"}
    process = start("search", model, "--study", study, *flags, "--sampler", "random", env=slow)
    wait_for(study, lambda now: now.trials.complete and now.trials.running == 2, process)
    family = psutil.Process(process.pid).children(recursive=True)
    ends = {
        end.ip.removeprefix("::ffff:")
        for member in family
        for connection in member.net_connections()
        for end in (connection.laddr, connection.raddr)
        if end
    }
    # Ray's two agents idle for a minute more, trying to report their raylet's death.
    agents = [member for member in family if member.name().endswith("Agent")]
    process.kill()
    finish(process)
    _, alive = psutil.wait_procs(set(family) - set(agents), timeout=15)
    for agent in agents:
        agent.kill()
    assert not [member for member in alive if member.status() != psutil.STATUS_ZOMBIE]
    assert ends == {"127.0.0.1"}
    assert dlasplit.resume(study, boards=1).trials.complete == 8


def test_an_address_with_no_head_fails_at_once(model, study):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(dlasplit.RunError, match="No Ray head answers"):
            dlasplit.search(model, study, cluster=address)
    assert not study.exists()
