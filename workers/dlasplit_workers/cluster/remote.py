"""The driver's side of a Ray connection: a board like any other, whose files travel as bytes."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from dlasplit_spaces.errors import DlasplitError, RunError
from dlasplit_workers.board import (
    JOB_FILES,
    Job,
    Outcome,
    Probe,
    Workload,
)
from dlasplit_workers.cluster.host import CHUNK_BYTES, GIVEN_ENGINE, MODEL, SAMPLES, BoardHost

_START_TIMEOUT_S = 120


class RemoteBoard:
    """A board held by a Ray actor. `placement` is the actor's scheduling options."""

    def __init__(self, spec: str, environment: Mapping[str, str], **placement: Any) -> None:
        # The second thread lets `close` in while a build runs.
        host: Any = ray.remote(BoardHost)
        self._actor = host.options(num_cpus=0, max_concurrency=2, **placement).remote()
        self._opened = self._actor.open.remote(spec, environment)
        self._loaded: Workload | None = None

    def probe(self, workload: Workload) -> Probe:
        self._load(workload)
        probe: Probe = _get(self._actor.probe.remote())
        return probe

    def measure(self, job: Job) -> Outcome:
        self._load(job.workload)
        if job.engine:
            self._send(job.engine, GIVEN_ENGINE)
        call = self._actor.measure.remote(job.plan, job.seed, bool(job.engine))
        reply: tuple[Outcome, dict[str, int]] = _get(call)
        outcome, sizes = reply
        for name in JOB_FILES:
            if name in sizes:
                with (job.folder / name).open("wb") as file:
                    for offset in range(0, sizes[name], CHUNK_BYTES):
                        file.write(_get(self._actor.read.remote(name, offset)))
        return outcome

    def close(self) -> None:
        with contextlib.suppress(RayError):
            ray.get(self._actor.close.remote(), timeout=3)
        ray.kill(self._actor)

    def _load(self, workload: Workload) -> None:
        if workload is not self._loaded:
            _get(self._opened, _START_TIMEOUT_S)
            self._send(workload.model, MODEL)
            if workload.samples:
                self._send(workload.samples, SAMPLES)
            _get(self._actor.load.remote(workload))
            self._loaded = workload

    def _send(self, source: Path, name: str) -> None:
        with source.open("rb") as file:
            for offset in range(0, source.stat().st_size, CHUNK_BYTES):
                _get(self._actor.write.remote(name, offset, file.read(CHUNK_BYTES)))


def _get(reference: Any, timeout_s: float | None = None) -> Any:
    """A call's result. Ray's errors, with their tracebacks, become ours."""
    try:
        return ray.get(reference, timeout=timeout_s)
    except RayTaskError as error:
        if isinstance(error.cause, DlasplitError):
            raise error.cause from None
        raise RunError(f"{error.cause!r}.") from error
    except GetTimeoutError as error:
        raise RunError("It did not start. See with `ray status` what holds it.") from error
    except RayError as error:
        if "No module named 'dlasplit" in str(error):
            raise RunError("Its Python lacks dlasplit. Install it there.") from error
        raise RunError("Its process or its node is gone.") from error
