"""A fault run: one search that meets many faults, and an audit of what is left."""

import json
import random
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import psutil
import psycopg

from dlasplit_spaces.digest import sha256
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.namespace_cluster.cluster import BoardCluster, running_cluster
from tests.support.namespace_cluster.faults import FaultInjector
from tests.support.namespace_cluster.postgres import Postgres

_STUDY = "faults"
_FINISHED = """
SELECT number, state::text, value_json, (
    SELECT string_agg(param_value::text, ',' ORDER BY param_name) FROM trial_params p
    WHERE p.trial_id = t.trial_id
) FROM trials t JOIN trial_user_attributes USING (trial_id)
WHERE key = 'dlasplit:record' AND state IN ('COMPLETE', 'FAIL')
"""
_BASELINES = 4

Finished = dict[int, tuple[str, str, str]]
"""The state, build record and parameters of each finished trial, by its number."""


@dataclass
class Audit:
    """The outcome of a fault run. In a sound run, nothing is lost, repeated, blamed or orphaned."""

    events: Counter[str] = field(default_factory=Counter)
    trials: int = 0
    lost: int = 0
    """Finished trials that were later missing or different."""

    counted_twice: int = 0
    blamed: int = 0
    """Plans recorded as failed, though none is bad."""

    orphans: list[str] = field(default_factory=list)
    is_export_valid: bool = False


def run_with_faults(
    folder: Path,
    seed: int,
    choose: Callable[[Sequence[str], random.Random], Sequence[str]],
    boards: int,
    say: Callable[[str], None] = lambda _: None,
) -> Audit:
    """Run a search on a cluster while injecting faults, and return the audit.

    `choose` returns the names of the faults in order. After every third fault, the search must
    finish a new trial. `say` receives a line of progress for each fault.
    """
    audit, rng, seen = Audit(), random.Random(seed), Finished()
    with (
        closing(Postgres()) as database,
        running_cluster(folder, f"--storage {database.url}") as cluster,
    ):

        def finished() -> int:
            """Return the number of finished trials, and audit those that were seen before."""
            with suppress(psycopg.OperationalError), psycopg.connect(database.url) as connection:
                now = {row[0]: row[1:] for row in connection.execute(_FINISHED)}
                audit.lost += sum(now.get(number) != was for number, was in seen.items())
                seen.clear()
                seen.update(now)
            return len(seen)

        def wait_for_a_trial() -> None:
            before = finished()
            cluster.until(lambda: finished() > before, timeout_s=600)

        for _ in range(boards):
            cluster.add_board()
        flags = ("--timing-only", "--sampler", "random", "--trials", 10_000, "--detach")
        _succeed(cluster, "search", _model(folder), "--study", _STUDY, *flags)
        faults = FaultInjector(cluster, database, rng).faults
        for number, name in enumerate(choose(list(faults), rng)):
            if number % 3 == 0:
                wait_for_a_trial()
            cluster.until(faults[name], timeout_s=600)
            audit.events[name] += 1
            say(f"{number + 1}. {name}, with {finished()} trials finished")
            time.sleep(rng.uniform(0, 3))
        wait_for_a_trial()

        _succeed(cluster, "stop", _STUDY)
        counts = cluster.get(f"/api/studies/{_STUDY}/summary")["trials"]
        audit.trials = max(sum(counts.values()), _BASELINES) + 2
        summary = json.loads(
            _succeed(cluster, "resume", _STUDY, "--trials", audit.trials, "--json")
        )
        audit.lost += audit.trials - finished()
        audit.blamed = summary["trials"]["failed"]
        audit.counted_twice = _counted_twice(cluster, seen)
        audit.is_export_valid = _is_export_valid(cluster, folder / "bundle", seen)
        audit.orphans = _orphans(cluster)
    return audit


def _model(folder: Path) -> Path:
    net = OnnxBuilder()
    x = net.input("images", 1, 3, 32, 32)
    for _ in range(8):
        x = net.op("Relu", net.conv(x, 32, 3))
    onnx.save(net.model(x), folder / "model.onnx")
    return folder / "model.onnx"


def _succeed(cluster: BoardCluster, *words: object) -> str:
    """Run a command on the laptop, check that it succeeds, and return its output."""
    ran = cluster.command(*words)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def _counted_twice(cluster: BoardCluster, finished: Finished) -> int:
    """Count the plans with two trials, and the trials that were reported twice.

    A baseline's plan may repeat, so baselines are left out of the first count.
    """
    plans = Counter(plan for number, (*_, plan) in finished.items() if number >= _BASELINES)
    log = _succeed(cluster, "logs", _STUDY)
    (cluster.logs / "job.log").write_text(log)
    reports = Counter(re.findall(r" Trial (\d+)(?: \(\S+\))?: ", log))
    return sum(times - 1 for counter in (plans, reports) for times in counter.values())


def _is_export_valid(cluster: BoardCluster, out: Path, finished: Finished) -> bool:
    """Export the study, and check that it has the best trial's engine and that every hash holds."""
    best = json.loads(_succeed(cluster, "export", _STUDY, "--out", out, "--json"))
    manifest = json.loads((out / "manifest.json").read_text())
    measured = json.loads(finished[best["trial"]][1])["engine_sha256"]
    hashes_hold = all(sha256(out / name) == known for name, known in manifest["sha256"].items())
    return hashes_hold and sha256(out / manifest["engine"]) == measured


def _orphans(cluster: BoardCluster) -> list[str]:
    """Return the processes that outlive the search, or the stopping of every unit."""
    machines = (cluster.head, *cluster.boards)

    def running(*patterns: str) -> list[psutil.Process]:
        return [
            process
            for machine in machines
            for pattern in patterns
            for process in machine.processes(pattern)
        ]

    def left(*patterns: str) -> list[str]:
        with suppress(TimeoutError):
            cluster.until(lambda: not running(*patterns), timeout_s=30)
        return [" ".join(process.cmdline())[:200] for process in running(*patterns)]

    of_search = left("launch.py", "ray::BoardHost", "dlasplit.service.worker")
    for unit in reversed(cluster.units.values()):
        unit.close()
    return of_search + left("")
