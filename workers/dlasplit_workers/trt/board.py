"""The machine that dlasplit runs on, as a board."""

import errno
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

from dlasplit_spaces.calibration.cache import format_cache
from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.errors import Outage, RunError
from dlasplit_spaces.plan import has_dla
from dlasplit_workers.board import (
    CALIBRATION_FILE,
    ENGINE_FILE,
    LAYERS_FILE,
    LOG_FILE,
    OUTPUTS_FILE,
    TIMING_CACHE_FILE,
    Failure,
    Identity,
    Job,
    Load,
    Measurement,
    Outcome,
    Probe,
    Timing,
    UnderLoad,
    Workload,
)
from dlasplit_workers.locks import board_lock, timing_lock
from dlasplit_workers.parsers.engine import read_engine
from dlasplit_workers.parsers.log import read_log
from dlasplit_workers.trt import machine
from dlasplit_workers.trt.capabilities import offers_of
from dlasplit_workers.trt.contention import under_load
from dlasplit_workers.trt.environment import Environment, describe, find_environment
from dlasplit_workers.trt.failures import name_failure, raise_unless_plans_fault
from dlasplit_workers.trt.plan_json import io_scales, plan_json
from dlasplit_workers.trt.probe import probe_model
from dlasplit_workers.trt.subprocesses import ChildRunner
from dlasplit_workers.trt.thermal import watching_temperature
from dlasplit_workers.trt.timing_cache import TimingCache

RUN_TIMEOUT_S = 300

Reply = dict[str, Any]


class TensorRTBoard:
    """Builds and times with the machine's own TensorRT, which it looks for at first use."""

    def __init__(self) -> None:
        self._children = ChildRunner()
        self._stack: Environment | None = None
        self._identity: Identity | None = None

    def probe(self, workload: Workload) -> Probe:
        with _board_errors(), board_lock():
            stack, identity = self._ready(workload)
            said = probe_model(self._children, stack, workload)
        chip = machine.CHIPS.get(stack.capability)
        major, minor = map(int, stack.tensorrt.split(".")[:2])
        target = Target(chip or "orin", (major, minor))
        if stack.dla_cores:
            rules = refusals(workload.graph, target)
            reasons = {
                node: rules[node].reason if node in rules else words or "TensorRT refuses it"
                for node, words in said.items()
            }
        else:
            reasons = dict.fromkeys(workload.graph.named, f"{identity} has no DLA")
        return Probe(
            identity=identity,
            dla_cores=stack.dla_cores,
            refusals=reasons,
            chip=chip,
            precisions=stack.precisions,
            max_subgraphs=target.max_subgraphs,
            clocks_locked=machine.clocks_locked(),
            offers=offers_of(target, stack.capability, has_dla=stack.dla_cores > 0),
            runs_loads=True,
        )

    def measure(self, job: Job) -> Outcome:
        with _board_errors(), board_lock():
            stack, identity = self._ready(job.workload)
            if job.engine:
                # Without its build, an engine tells only what its layers' names and tensors do.
                owners, build_s = {name: name for name in job.workload.graph.named}, 0.0
            else:
                start = time.monotonic()
                built = self._build(stack, job, TimingCache(identity))
                if isinstance(built, Failure):
                    return built
                owners, build_s = built["owners"], time.monotonic() - start
            with watching_temperature() as heat:
                run = self._time(stack, job)
            if isinstance(run, Failure):
                return run
            loaded = self._load(stack, job, job.load) if job.load else None
            if isinstance(loaded, Failure):
                return loaded
            return replace(
                _read_back(job, owners, run, build_s),
                temperature_c=heat.peak_c,
                throttled=heat.throttled,
                under_load=loaded,
            )

    def close(self) -> None:
        self._children.close()

    def _ready(self, workload: Workload) -> tuple[Environment, Identity]:
        """Check that the board can take this workload, and is still the board that it was."""
        stack = self._stack = self._stack or find_environment(self._children)
        identity = stack.identity()
        self._identity = self._identity or identity
        if identity != self._identity:
            raise RunError(
                f"The board was {self._identity} and is now {identity}, so its timings would not "
                "compare. Set the power mode back with nvpmodel, then resume."
            )
        core, cores = workload.dla_core, stack.dla_cores
        if not 0 <= core < max(cores, 1):
            advice = f"Give --dla-core 0 to {cores - 1}." if cores > 1 else "Leave --dla-core out."
            raise RunError(f"There is no DLA core {core}: {identity} has {cores}. {advice}")
        return stack, identity

    def _build(self, stack: Environment, job: Job, cache: TimingCache) -> Reply | Failure:
        timings = job.folder / TIMING_CACHE_FILE
        request = {
            "model": str(job.workload.model),
            "plan": plan_json(job.workload, job.plan),
            "engine": str(job.folder / ENGINE_FILE),
            "timing_cache": str(timings),
        }
        cache.lend(timings)
        built = self._step(stack, job, "build", request, job.workload.build_timeout_s)
        if not isinstance(built, Failure):
            cache.keep(timings)
            if built["ranges"] and not job.workload.timing_only:
                scales = {name: limit / 127 for name, limit in built["ranges"].items()}
                text = format_cache(scales, stack.tensorrt)
                (job.folder / CALIBRATION_FILE).write_text(text, encoding="utf-8")
        return built

    def _time(self, stack: Environment, job: Job) -> Reply | Failure:
        samples = job.workload.samples
        request = {
            **_engine_request(job),
            "ports": [port.tensor for port in job.plan.options.io],
            "profile": not job.engine,
            "samples": str(samples) if samples and not job.engine else None,
            "outputs": str(job.folder / OUTPUTS_FILE),
        }
        with timing_lock():
            timeout_s = min(RUN_TIMEOUT_S, job.workload.build_timeout_s)
            return self._step(stack, job, "run", request, timeout_s)

    def _load(self, stack: Environment, job: Job, load: Load) -> UnderLoad | Failure:
        def run(request: Reply) -> Reply | Failure:
            return self._step(stack, job, "loop", request, RUN_TIMEOUT_S)

        cores = stack.dla_cores if has_dla(job.plan.layers) else 0
        with timing_lock():
            return under_load(run, _engine_request(job), load, cores)

    def _step(
        self, stack: Environment, job: Job, step: str, request: Reply, limit_s: float
    ) -> Reply | Failure:
        log = job.folder / LOG_FILE
        max_s = job.workload.max_build_s if step == "build" else None
        ending = self._children.run(stack.python, step, request, log, limit_s, max_s)
        raise_unless_plans_fault(ending, job.folder)
        if ending.reply is not None and "error" not in ending.reply:
            return ending.reply
        describe(self._children, stack.python)  # raises if it is the board that has failed
        stage: Literal["build", "run"] = "build" if step == "build" else "run"
        return name_failure(stage, ending, log, job.workload.graph, limit_s, max_s)


def _engine_request(job: Job) -> Reply:
    return {
        "engine": str(job.engine or job.folder / ENGINE_FILE),
        "dla_core": job.workload.dla_core,
        "scales": io_scales(job.workload, job.plan),
    }


def _read_back(job: Job, owners: Mapping[str, str], run: Reply, build_s: float) -> Measurement:
    (job.folder / LAYERS_FILE).write_text(run["layers"], encoding="utf-8", errors="replace")
    with (job.folder / LOG_FILE).open(encoding="utf-8", errors="replace") as lines:
        log = read_log(lines)
    wiring, placement, rows = read_engine(
        job.workload.graph, job.plan.layers, owners, log, run["layers"], run["profile"]
    )
    if not wiring.layers and not job.engine:
        raise RunError(
            "Neither TensorRT's inspector nor its log lists the engine's layers, so the placement "
            "is unknown. Use TensorRT 8.5, 8.6 or 10.3, whose forms dlasplit knows."
        )
    return Measurement(
        timing=Timing(**run["timing"]),
        placement=placement.choices,
        subgraphs=placement.subgraphs,
        inferred=placement.inferred,
        profile=rows,
        build_s=build_s,
        pack_ms=run["pack_ms"],
        unpack_ms=run["unpack_ms"],
        clocks_locked=machine.clocks_locked(),
    )


@contextmanager
def _board_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise (Outage if error.errno == errno.ENOSPC else RunError)(
            f"The board cannot work: {error}. Check that path, and the free space on its disk."
        ) from error
