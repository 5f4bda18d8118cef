"""One search through many faults, and the audit of what is left."""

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
from tests.support.shelf.cluster import Shelf, running_shelf
from tests.support.shelf.faults import Gremlin
from tests.support.shelf.postgres import Postgres

_STUDY = "/api/studies/ordeal"
_FINISHED = """
SELECT number, state::text, value_json, (
    SELECT string_agg(param_value::text, ',' ORDER BY param_name) FROM trial_params p
    WHERE p.trial_id = t.trial_id
) FROM trials t JOIN trial_user_attributes USING (trial_id)
WHERE key = 'dlasplit:record' AND state IN ('COMPLETE', 'FAIL')
"""
_BASELINES = 4

Finished = dict[int, tuple[str, str, str]]


@dataclass
class Audit:
    events: Counter[str] = field(default_factory=Counter)
    trials: int = 0
    lost: int = 0
    """Finished trials that were later missing or different."""

    counted_twice: int = 0
    blamed: int = 0
    """Plans recorded as failed, though none is bad."""

    orphans: list[str] = field(default_factory=list)
    is_export_valid: bool = False


def ordeal(
    folder: Path,
    seed: int,
    choose: Callable[[Sequence[str], random.Random], Sequence[str]],
    boards: int,
    say: Callable[[str], None] = lambda _: None,
) -> Audit:
    """`choose` gives the faults in order. After every third, the search must finish a new trial."""
    audit, rng, seen = Audit(), random.Random(seed), Finished()
    with (
        closing(Postgres()) as database,
        running_shelf(folder, f"--storage {database.url}") as shelf,
    ):

        def finished() -> int:
            with suppress(psycopg.OperationalError), psycopg.connect(database.url) as connection:
                now = {row[0]: row[1:] for row in connection.execute(_FINISHED)}
                audit.lost += sum(now.get(number) != was for number, was in seen.items())
                seen.clear()
                seen.update(now)
            return len(seen)

        def progress() -> None:
            before = finished()
            shelf.until(lambda: finished() > before, patience_s=600)

        for _ in range(boards):
            shelf.add_board()
        flags = ("--timing-only", "--sampler", "random", "--trials", 10_000, "--detach")
        _succeed(shelf, "search", _model(folder), "--study", "ordeal", *flags)
        faults = Gremlin(shelf, database, rng).faults
        for number, name in enumerate(choose(list(faults), rng)):
            if number % 3 == 0:
                progress()
            shelf.until(faults[name], patience_s=600)
            audit.events[name] += 1
            say(f"{number + 1}. {name}, with {finished()} trials finished")
            time.sleep(rng.uniform(0, 3))
        progress()

        _succeed(shelf, "stop", "ordeal")
        counts = shelf.get(f"{_STUDY}/summary")["trials"]
        audit.trials = max(sum(counts.values()), _BASELINES) + 2
        summary = json.loads(
            _succeed(shelf, "resume", "ordeal", "--trials", audit.trials, "--json")
        )
        audit.lost += audit.trials - finished()
        audit.blamed = summary["trials"]["failed"]
        audit.counted_twice = _counted_twice(shelf, seen)
        audit.is_export_valid = _is_export_valid(shelf, folder / "bundle", seen)
        audit.orphans = _orphans(shelf)
    return audit


def _model(folder: Path) -> Path:
    net = OnnxBuilder()
    x = net.input("images", 1, 3, 32, 32)
    for _ in range(8):
        x = net.op("Relu", net.conv(x, 32, 3))
    onnx.save(net.model(x), folder / "model.onnx")
    return folder / "model.onnx"


def _succeed(shelf: Shelf, *words: object) -> str:
    ran = shelf.command(*words)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def _counted_twice(shelf: Shelf, finished: Finished) -> int:
    """Plans with two trials, and trials that were reported twice. A baseline's plan may repeat."""
    plans = Counter(plan for number, (*_, plan) in finished.items() if number >= _BASELINES)
    log = _succeed(shelf, "logs", "ordeal")
    (shelf.logs / "job.log").write_text(log)
    reports = Counter(re.findall(r" Trial (\d+)(?: \(\S+\))?: ", log))
    return sum(times - 1 for counter in (plans, reports) for times in counter.values())


def _is_export_valid(shelf: Shelf, out: Path, finished: Finished) -> bool:
    """Its engine is the one that a board built for the best trial, and every hash holds."""
    best = json.loads(_succeed(shelf, "export", "ordeal", "--out", out, "--json"))
    manifest = json.loads((out / "manifest.json").read_text())
    measured = json.loads(finished[best["trial"]][1])["engine_sha256"]
    hashes_hold = all(sha256(out / name) == known for name, known in manifest["sha256"].items())
    return hashes_hold and sha256(out / manifest["engine"]) == measured


def _orphans(shelf: Shelf) -> list[str]:
    """What still runs after the search has ended and every unit has been stopped."""
    machines = (shelf.head, *shelf.boards)

    def running(*sayings: str) -> list[psutil.Process]:
        return [
            one for machine in machines for saying in sayings for one in machine.processes(saying)
        ]

    def left(*sayings: str) -> list[str]:
        with suppress(TimeoutError):
            shelf.until(lambda: not running(*sayings), patience_s=30)
        return [" ".join(process.cmdline())[:200] for process in running(*sayings)]

    of_search = left("launch.py", "ray::BoardHost", "dlasplit.service.worker")
    for unit in reversed(shelf.units.values()):
        unit.close()
    return of_search + left("")
