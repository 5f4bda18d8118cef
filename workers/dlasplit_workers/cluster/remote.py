"""The driver's side of a Ray connection: a board like any other, whose files travel as bytes."""

import contextlib
import errno
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from dlasplit_spaces.errors import DlasplitError, Outage, RunError
from dlasplit_workers.board import BoardGone, Job, Outcome, Probe, Workload
from dlasplit_workers.cluster.host import BoardHost
from dlasplit_workers.machine.store import DISK_FULL
from dlasplit_workers.release import release
from dlasplit_workers.transfer import fetch_file, send_file

SILENCE_S = 120
"""How long an actor may leave a ping unanswered.

Ray notices a node that is gone, but not a process that is stuck on a living one.
"""

_PING_EVERY_S = 10


class RemoteBoard:
    """A board that is held by a Ray actor, which Ray places by the options in `scheduling`.

    If the board is called again after its actor was lost, it starts a new actor.
    """

    def __init__(
        self,
        spec: str,
        environment: Mapping[str, str],
        is_elsewhere: bool = False,
        **scheduling: Any,
    ) -> None:
        self.is_elsewhere = is_elsewhere
        self._spec, self._environment, self._scheduling = spec, environment, scheduling
        self._start()

    def _start(self) -> None:
        # The further threads let `ping` and `close` in while a build runs.
        host: Any = ray.remote(BoardHost)
        self._actor = host.options(num_cpus=0, max_concurrency=3, **self._scheduling).remote()
        self._opened = self._actor.open.remote(self._spec, self._environment, release())
        self._loaded: Workload | None = None
        self._is_gone = False

    @property
    def has_started(self) -> bool:
        """Whether the actor has started, or failed to. Until then it is queueing for the board."""
        return bool(ray.wait([self._opened], timeout=0)[0])

    def probe(self, workload: Workload) -> Probe:
        self._load(workload)
        probe: Probe = self._get(self._actor.probe.remote())
        return probe

    def measure(self, job: Job) -> Outcome:
        """Send the job's files, run it on the board, and fetch the files that it leaves.

        `BoardGone` is raised only if the board was lost while it had the job, since only then can
        the plan be the cause. An earlier loss is a plain `Outage`.
        """
        try:
            self._load(job.workload)
            engine = self._send(job.engine) if job.engine else None
            inputs = self._send(job.inputs) if job.inputs else None
            load = job.load
            if load and load.beside:
                load = replace(load, beside=Path(self._send(load.beside)))
            deployment = tuple(
                replace(each, engine=each.engine and Path(self._send(each.engine)))
                for each in job.deployment
            )
            self._get(self._actor.ping.remote())
        except BoardGone as error:
            raise Outage(str(error)) from None
        call = self._actor.measure.remote(
            job.plan, job.seed, engine, load, inputs, deployment, job.arrangement, job.loadable
        )
        reply: tuple[Outcome, dict[str, tuple[int, str]]] = self._get(call)
        outcome, files = reply
        for name, (size, digest) in files.items():
            fetch_file(self._call, name, job.folder / Path(name).name, size, digest)
        return outcome

    def close(self) -> None:
        if self.has_started:
            with contextlib.suppress(RayError):
                ray.get(self._actor.close.remote(), timeout=3)
        ray.kill(self._actor)

    def _load(self, workload: Workload) -> None:
        """Make sure that a living actor has this workload and its files."""
        if self._is_gone:
            ray.kill(self._actor)
            self._start()
        if workload is not self._loaded:
            self._get(self._opened)
            self._send(workload.model)
            samples = self._send(workload.samples) if workload.samples else None
            self._get(self._actor.load.remote(workload, samples))
            self._loaded = workload

    def _send(self, source: Path) -> str:
        return send_file(self._call, source)

    def _call(self, name: str, *arguments: object) -> Any:
        return self._get(getattr(self._actor, name).remote(*arguments))

    def _get(self, reference: Any) -> Any:
        """Wait for a call's result, pinging the actor meanwhile. Ray's errors become ours."""
        ping, answered_at = None, time.monotonic()
        while time.monotonic() - answered_at < SILENCE_S:
            try:
                return ray.get(reference, timeout=_PING_EVERY_S)
            except GetTimeoutError:
                if ping is None or ray.wait([ping], timeout=0)[0]:
                    ping, answered_at = self._actor.ping.remote(), time.monotonic()
            except RayError as error:
                own_error = _as_own_error(error)
                self._is_gone = isinstance(own_error, BoardGone)
                raise own_error from None
        self._is_gone = True
        raise BoardGone(f"It has not answered for {SILENCE_S} s.")


def _as_own_error(error: RayError) -> DlasplitError:
    """Translate an error of Ray's into one that a user can act on, without the traceback."""
    cause = error.cause if isinstance(error, RayTaskError) else None
    if isinstance(cause, DlasplitError):
        return cause
    if isinstance(cause, OSError) and cause.errno == errno.ENOSPC:
        return Outage(DISK_FULL)
    # When an actor cannot be created, Ray passes on only the text of Python's traceback.
    if "No module named 'dlasplit" in str(error):
        return RunError("Its Python lacks dlasplit. Install it there.")
    if cause is None or isinstance(cause, RayError):
        return BoardGone("Its process or its node is gone.")
    return RunError(f"{cause!r}.")
