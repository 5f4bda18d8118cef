"""A board that uses the real TensorRT of a machine: this one, or one behind ssh."""

import errno
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from dlasplit_spaces.calibration_cache import format_cache
from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.errors import Outage, RunError
from dlasplit_spaces.plan import Choice, Typing, has_dla
from dlasplit_workers.board import (
    CALIBRATION_FILE,
    ENGINE_FILE,
    LAYERS_FILE,
    LOADABLE_FILE,
    LOG_FILE,
    OUTPUTS_FILE,
    TIMING_CACHE_FILE,
    Failure,
    Identity,
    Job,
    JointRun,
    Load,
    Measurement,
    Outcome,
    Probe,
    Timing,
    UnderLoad,
    Workload,
)
from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.machine.protocol import ChildResult, ChildTask, Machine, Output
from dlasplit_workers.parsers.engine import read_engine
from dlasplit_workers.parsers.log import read_log
from dlasplit_workers.parsers.placement import with_enforced_types
from dlasplit_workers.parsers.wiring import Origins
from dlasplit_workers.trt.build_input import BuildInput, build_input
from dlasplit_workers.trt.capabilities import CHIPS, offers_of
from dlasplit_workers.trt.contention import under_load
from dlasplit_workers.trt.environment import Environment, describe, find_environment
from dlasplit_workers.trt.failures import classify_failure, raise_unless_caused_by_plan
from dlasplit_workers.trt.joint_run import run_jointly
from dlasplit_workers.trt.plan_json import io_scales
from dlasplit_workers.trt.probe import probe_model
from dlasplit_workers.trt.together import Replies, Reply, RunTogether, replies_of

RUN_TIMEOUT_S = 300


class _Built(NamedTuple):
    """What a build tells about its engine, for reading the placement back."""

    owners: Mapping[str, str]
    """The node of each layer that was parsed."""

    choices: Mapping[str, Choice]
    origins: Origins
    seconds: float


class TensorRTBoard:
    """A board that builds and times with a machine's TensorRT, which it finds at first use."""

    def __init__(self, machine: Machine | None = None) -> None:
        self._machine = machine or LocalMachine()
        self.is_elsewhere = self._machine.is_elsewhere
        self._environment: Environment | None = None
        self._identity: Identity | None = None

    def probe(self, workload: Workload) -> Probe:
        with _board_errors(), self._machine.board_lock():
            environment, identity = self._check_ready(workload)
            answers = probe_model(self._machine, environment, workload)
        target = environment.target
        offers = offers_of(target, environment.capability, has_dla=environment.dla_cores > 0)
        if environment.dla_cores:
            rules = refusals(workload.graph, target)
            reasons = {
                node: rules[node].reason if node in rules else reason or "TensorRT refuses it"
                for node, reason in answers.refusals.items()
            }
        else:
            reasons = dict.fromkeys(workload.graph.named, f"{identity} has no DLA")
        return Probe(
            identity=identity,
            dla_cores=environment.dla_cores,
            refusals=reasons,
            chip=CHIPS.get(environment.capability),
            precisions=environment.precisions,
            max_subgraphs=target.max_subgraphs,
            clocks_locked=self._machine.readings().clocks_locked,
            offers=replace(offers, adjust_for_dla=answers.adjust_for_dla),
            runs_loads=True,
            runs_inputs=True,
            runs_deployments=True,
            reads_power=self._machine.reads_power(),
            typing=environment.typing,
            builds_loadables=environment.dla_cores > 0,
            refused_precisions=answers.refused_precisions,
        )

    def measure(self, job: Job) -> Outcome:
        with _board_errors(), self._machine.board_lock():
            environment, identity = self._check_ready(job.workload)
            if job.engine:
                # Without its build, an engine tells only what its layers' names and tensors do.
                owners = {name: name for name in job.workload.graph.named}
                built: _Built | Failure = _Built(owners, job.plan.layers, Origins(), 0.0)
            else:
                built = self._build(environment, job, identity)
            if isinstance(built, Failure):
                return built
            if job.loadable and (failure := self._build_loadable(environment, job)):
                return failure
            with self._machine.watching_temperature() as thermal:
                run = self._time(environment, job)
            if isinstance(run, Failure):
                return run
            loaded = self._run_under_load(environment, job, job.load) if job.load else None
            if isinstance(loaded, Failure):
                return loaded
            joint_run = self._run_jointly(environment, job) if job.deployment else None
            if isinstance(joint_run, Failure):
                return joint_run
            return replace(
                _read_back(job, built, run, environment.typing),
                clocks_locked=self._machine.readings().clocks_locked,
                temperature_c=thermal.peak_c,
                throttled=thermal.throttled,
                under_load=loaded,
                joint_run=joint_run,
            )

    def close(self) -> None:
        self._machine.close()

    def _check_ready(self, workload: Workload) -> tuple[Environment, Identity]:
        """Check that the board can take this workload, and that its identity has not changed.

        The DLA core is checked here because TensorRT is given it during the probe, before the
        search can compare it with `Probe.dla_cores`.
        """
        environment = self._environment = self._environment or find_environment(self._machine)
        identity = environment.identity(self._machine)
        self._identity = self._identity or identity
        if identity != self._identity:
            raise RunError(
                f"The board was {self._identity} and is now {identity}, so its timings would not "
                "compare. Set the power mode back with nvpmodel, then resume."
            )
        core, cores = workload.dla_core, environment.dla_cores
        if not 0 <= core < max(cores, 1):
            advice = f"Give --dla-core 0 to {cores - 1}." if cores > 1 else "Leave --dla-core out."
            raise RunError(f"There is no DLA core {core}: {identity} has {cores}. {advice}")
        return environment, identity

    def _build(self, environment: Environment, job: Job, identity: Identity) -> _Built | Failure:
        """Build the job's engine and, for a model with a tail, get its body's outputs."""
        start = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="typed-", dir=job.folder) as folder:
            given = build_input(job.workload, job.plan, environment.typing, Path(folder))
            reply = self._build_engine(environment, job, given, identity)
            if isinstance(reply, Failure):
                return reply
            if job.workload.exposed and (failure := self._run_exposed(environment, job, given)):
                return failure
        return _Built(reply["owners"], given.choices, given.origins, time.monotonic() - start)

    def _build_engine(
        self, environment: Environment, job: Job, given: BuildInput, identity: Identity
    ) -> Reply | Failure:
        """Build the engine, and keep the timing cache and the INT8 ranges that it used."""
        request = {
            **given.files,
            "plan": given.plan,
            "engine": Output(job.folder / ENGINE_FILE, is_reused=True),
            "timing_cache": Output(
                job.folder / TIMING_CACHE_FILE, is_reused=bool(job.workload.exposed)
            ),
        }
        task = _task(environment, job, "build", request, job.workload.build_timeout_s)
        cache = f"{identity.module} {identity.tensorrt} {identity.power_mode}"
        built = self._run(job, task._replace(timing_cache=cache))
        if not isinstance(built, Failure) and built["ranges"] and not job.workload.timing_only:
            scales = {name: limit / 127 for name, limit in built["ranges"].items()}
            text = format_cache(scales, environment.tensorrt)
            (job.folder / CALIBRATION_FILE).write_text(text, encoding="utf-8")
        return built

    def _build_loadable(self, environment: Environment, job: Job) -> Failure | None:
        with tempfile.TemporaryDirectory(prefix="typed-", dir=job.folder) as folder:
            given = build_input(job.workload, job.plan, environment.typing, Path(folder))
            request = {
                **given.files,
                "plan": given.plan,
                "engine": Output(job.folder / LOADABLE_FILE),
                "timing_cache": Output(Path(folder, TIMING_CACHE_FILE)),
                "is_loadable": True,
            }
            task = _task(environment, job, "build", request, job.workload.build_timeout_s)
            return reply if isinstance(reply := self._run(job, task), Failure) else None

    def _run_exposed(self, environment: Environment, job: Job, given: BuildInput) -> Failure | None:
        """Build the plan again with the exposed tensors as outputs, and run it on the samples.

        The first engine's timing cache makes this build short, and gives it the same kernels.
        """
        workload, engine = job.workload, job.folder / "exposed.engine"
        build = {
            **given.files,
            "plan": given.plan,
            "engine": Output(engine, is_reused=True),
            "timing_cache": Output(job.folder / TIMING_CACHE_FILE),
            "exposed": workload.exposed,
        }
        run = {
            **_engine_request(replace(job, engine=engine)),
            "samples": workload.samples,
            "outputs": Output(job.folder / OUTPUTS_FILE),
            "names": workload.exposed,
        }
        # The placement is read from the job's own log, which must tell of one engine alone.
        apart = replace(job, folder=job.folder / "exposed")
        apart.folder.mkdir()
        try:
            for name, request in ("build", build), ("infer", run):
                task = _task(environment, apart, name, request, workload.build_timeout_s)
                if isinstance(reply := self._run(job, task), Failure):
                    (apart.folder / LOG_FILE).replace(job.folder / LOG_FILE)
                    return replace(
                        reply, message=f"Checking accuracy before the tail: {reply.message}"
                    )
        finally:
            engine.unlink(missing_ok=True)
            shutil.rmtree(apart.folder)
        return None

    def _time(self, environment: Environment, job: Job) -> Reply | Failure:
        """Time the engine, and run any inputs. A new one is profiled, and runs the samples."""
        samples = job.inputs or (None if job.engine else job.workload.samples)
        request = {
            **_engine_request(job),
            "ports": [port.tensor for port in job.plan.options.io],
            "profile": not job.engine,
            "samples": samples,
            "outputs": Output(job.folder / OUTPUTS_FILE),
        }
        with self._machine.timing_lock():
            timeout_s = job.workload.build_timeout_s
            timeout_s = timeout_s if job.inputs else min(RUN_TIMEOUT_S, timeout_s)
            return self._run(job, _task(environment, job, "run", request, timeout_s))

    def _run_under_load(
        self, environment: Environment, job: Job, load: Load
    ) -> UnderLoad | Failure:
        cores = environment.dla_cores if has_dla(job.plan.layers) else 0
        with self._machine.timing_lock():
            run = self._together(environment, job, "loop")
            return under_load(run, _engine_request(job), load, cores)

    def _run_jointly(self, environment: Environment, job: Job) -> JointRun | Failure:
        with self._machine.timing_lock():
            return run_jointly(self._machine, self._together(environment, job, "play"), job)

    def _together(self, environment: Environment, job: Job, name: str) -> RunTogether:
        """Return a function that has several children perform the task called `name`."""

        def run(requests: Sequence[Reply], metered_s: float) -> Replies:
            tasks = [_task(environment, job, name, request, RUN_TIMEOUT_S) for request in requests]
            together = self._machine.run_together(tasks, metered_s)
            return replies_of(together, lambda result: self._reply(job, tasks[0], result))

        return run

    def _run(self, job: Job, task: ChildTask) -> Reply | Failure:
        return self._reply(job, task, self._machine.run(task))

    def _reply(self, job: Job, task: ChildTask, result: ChildResult) -> Reply | Failure:
        """Return a child's reply, or the plan's failure. A fault of the board is raised."""
        raise_unless_caused_by_plan(result)
        if result.reply is not None and result.has_succeeded:
            return result.reply
        describe(self._machine, task.python)  # raises if it is the board that has failed
        stage: Literal["build", "run"] = "build" if task.name == "build" else "run"
        graph = job.workload.graph
        return classify_failure(stage, result, task.log, graph, task.timeout_s, task.max_s)


def _task(
    environment: Environment, job: Job, name: str, request: Reply, limit_s: float
) -> ChildTask:
    request = {**request, "plugins": job.workload.plugins}
    max_s = job.workload.max_build_s if name == "build" else None
    return ChildTask(environment.python, name, request, job.folder / LOG_FILE, limit_s, max_s)


def _engine_request(job: Job) -> Reply:
    """Return the part of a request that tells the child how to load the job's engine."""
    return {
        "engine": job.engine or job.folder / ENGINE_FILE,
        "dla_core": job.workload.dla_core,
        "scales": io_scales(job.workload, job.plan),
    }


def _read_back(job: Job, built: _Built, run: Reply, typing: Typing) -> Measurement:
    """Return a measurement with the placement and profile that the log and inspector give."""
    (job.folder / LAYERS_FILE).write_text(run["layers"], encoding="utf-8", errors="replace")
    with (job.folder / LOG_FILE).open(encoding="utf-8", errors="replace") as lines:
        log = read_log(lines)
    wiring, placement, rows = read_engine(
        job.workload.graph,
        built.choices,
        built.owners,
        log,
        run["layers"],
        run["profile"],
        built.origins,
    )
    if typing == "strong":
        placement = with_enforced_types(placement, built.choices)
    if not wiring.layers and not job.engine:
        raise RunError(
            "Neither TensorRT's inspector nor its log lists the engine's layers, so the placement "
            "is unknown. Use TensorRT 8.5, 8.6, 10.3 or 11.4, whose output dlasplit can read."
        )
    return Measurement(
        timing=Timing(**run["timing"]),
        placement=placement.choices,
        subgraphs=placement.subgraphs,
        gpu_layers=wiring.gpu_layers,
        inferred=placement.inferred,
        profile=rows,
        build_s=built.seconds,
        pack_ms=run["pack_ms"],
        unpack_ms=run["unpack_ms"],
    )


@contextmanager
def _board_errors() -> Iterator[None]:
    """Report an `OSError` as a fault of the board."""
    try:
        yield
    except OSError as error:
        error_type = Outage if error.errno == errno.ENOSPC else RunError
        raise error_type(
            f"The board cannot work: {error}. Check that path, and the free space on its disk."
        ) from error
