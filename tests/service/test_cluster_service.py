"""The service on real Ray nodes, started as deploy/ starts them, which share no network or disk."""

import json

import pytest

from tests.support.namespace_cluster.cluster import running_cluster
from tests.support.namespace_cluster.fault_run import run_with_faults
from tests.support.namespace_cluster.machines import can_make_machines
from tests.support.namespace_cluster.postgres import programs

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not can_make_machines(), reason="it needs root and iproute2"),
]


def test_launch_stop_resume_and_export_while_boards_join(model, tmp_path):
    with running_cluster(tmp_path) as board_cluster:

        def dlasplit(*words):
            ran = board_cluster.command(*words, "--json")
            assert ran.returncode == 0, ran.stderr
            return json.loads(ran.stdout)

        def study(name):
            return board_cluster.get(f"/api/studies/{name}")

        def boards():
            return {one["name"]: one["state"] for one in board_cluster.get("/api/boards")["boards"]}

        flags = ("--timing-only", "--sampler", "random", "--detach")
        dlasplit("search", model, "--study", "night", *flags, "--trials", 500)
        board_cluster.until(lambda: study("night")["state"] == "waiting")
        assert dlasplit("status", "night")["waiting"] == "Waiting for a free board."

        first = board_cluster.add_board()
        board_cluster.until(lambda: study("night")["finished"])
        board_cluster.add_board(), board_cluster.add_board(tensorrt="8.5")
        board_cluster.until(
            lambda: boards() == {"orin1": "working", "orin2": "working", "orin3": "left out"}
        )
        board_cluster.units.pop("orin3").close()

        dlasplit("search", model, "--study", "next", *flags, "--trials", 2)
        board_cluster.until(lambda: study("next")["state"] == "waiting")
        stopped = dlasplit("stop", "night")["trials"]
        assert stopped["running"] == 0 and study("night")["state"] == "stopped"
        board_cluster.until(lambda: study("next")["state"] == "finished")

        total = sum(stopped.values()) + 1
        ended = dlasplit("resume", "night", "--trials", total)
        assert ended["trials"] == {"complete": total, "failed": 0, "running": 0, "interrupted": 0}
        assert dlasplit("export", "night", "--out", tmp_path / "bundle") == ended["best"]

        manifest = json.loads((tmp_path / "bundle/manifest.json").read_text())
        kept = {path.name for path in (first.disk / "cache/dlasplit/files").iterdir()}
        assert manifest["sha256"]["model.onnx"] in kept and manifest["engine"]
        assert (
            not (first.disk / "service").exists() and (board_cluster.head.disk / "service").exists()
        )
        logs = [*tmp_path.glob("*.log"), *first.disk.glob("node/ray/session_2*/logs/*.*")]
        assert [log.name for log in logs if "8.8.8.8" in log.read_text(errors="replace")] == []
        assert dlasplit("doctor")["findings"][-1]["state"] == "ok"


@pytest.mark.skipif(not programs(), reason="PostgreSQL is not installed")
def test_a_quick_part_of_the_fault_benchmark(tmp_path):
    def choose(faults, rng):
        quick = [name for name in faults if not name.endswith(" board")]
        return rng.sample(quick, len(quick))

    audit = run_with_faults(tmp_path, seed=0, choose=choose, boards=2)
    assert (audit.lost, audit.counted_twice, audit.blamed, audit.orphans) == (0, 0, 0, [])
    assert audit.is_export_valid and len(audit.events) == 8
