"""How busy the guided search keeps a cluster of simulated boards whose builds take 10 s.

python -m benchmarks.busy MODEL BOARDS TRIALS

The search stops by itself after two or three rounds, so it is also run with that rule taken out.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import dlasplit
from dlasplit.boards import Job, Outcome, Probe, Workload
from dlasplit.samplers.guided import GuidedSampler
from dlasplit_workers.simulator.board import simulated_board

BUILD_S = 10


class LoggingBoard:
    """A simulated board that logs when each build starts and ends.

    It leaves an engine file, so that timing a plan again takes no build.
    """

    def __init__(self) -> None:
        self._board = simulated_board("agx-orin", build_s=BUILD_S)

    def probe(self, workload: Workload) -> Probe:
        return self._board.probe(workload)

    def measure(self, job: Job) -> Outcome:
        began, outcome = time.time(), self._board.measure(job)
        if not job.engine:
            (job.folder / "model.engine").write_bytes(secrets.token_bytes(10**6))
            with Path(os.environ["BUILDS_FILE"]).open("a") as file:
                print(began, time.time(), file=file)
        return outcome


@contextmanager
def cluster(folder: Path, boards: int) -> Iterator[str]:
    """Run a head node with some boards on this machine, and yield its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    node = [sys.executable, "-m", "dlasplit_workers.cluster.node", "head", "--head", address]
    node += ["--state", str(folder), "--boards", str(boards)]
    with subprocess.Popen(
        node, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as head:
        try:
            assert any("Ray runtime started" in line for line in head.stdout or ())
            yield address
        finally:
            head.terminate()


def main(model: str, boards: int, trials: int) -> None:
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        folder = Path(scratch)
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(16))
        os.environ.update(BUILDS_FILE=str(folder / "builds"), XDG_CACHE_HOME=scratch)
        with cluster(folder, boards) as address:
            for number, how in enumerate(("as it is", "with --front", "kept from stopping")):
                (folder / "builds").write_text("")
                with (
                    mock.patch.object(GuidedSampler, "reason_to_stop", return_value=None)
                    if number == 2
                    else nullcontext()
                ):
                    dlasplit.search(
                        model,
                        folder / f"study-{number}",
                        board="benchmarks.busy:LoggingBoard",
                        cluster=address,
                        timing_only=True,
                        trials=trials,
                        front=number == 1,
                    )
                lines = (folder / "builds").read_text().splitlines()
                _report(how, boards, [(float(a), float(b)) for a, b in map(str.split, lines)])


def _report(how: str, boards: int, builds: list[tuple[float, float]]) -> None:
    def busy(until: float) -> str:
        first = min(began for began, _ in builds)
        seconds = sum(max(0, min(ended, until) - began) for began, ended in builds)
        return f"{seconds / boards / (until - first):.1%} of {until - first:.0f} s"

    last_start, last_end = (max(times) for times in zip(*builds, strict=True))
    print(
        f"{boards} boards, {how}: {len(builds)} builds. "
        f"Busy {busy(last_start)} until the last one starts, and {busy(last_end)} until it ends.",
        flush=True,
    )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
