"""Running the built-in models on a machine's TensorRT, and recording what comes back."""

import json
import logging
import math
import re
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from dlasplit.doctor.cases import rule_cases
from dlasplit.doctor.logs import shortened, warnings_only
from dlasplit.doctor.models import Experiment, experiments
from dlasplit.doctor.privacy import Redactor
from dlasplit.doctor.recording import (
    CaseRecord,
    EngineRecord,
    LayerAnswer,
    MachineRecord,
    Power,
    Recording,
    TaskRecord,
)
from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.calibration.observe import observe
from dlasplit_spaces.calibration.scales import unified
from dlasplit_spaces.errors import DlasplitError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.model.convert import to_graph
from dlasplit_spaces.plan import Choice, Plan
from dlasplit_spaces.samples.records import Arrays, Sample, Samples
from dlasplit_workers.board import Failure, Load, Workload
from dlasplit_workers.machine.protocol import ChildResult, ChildTask, Machine, Output
from dlasplit_workers.parsers.log import read_log
from dlasplit_workers.parsers.wiring import Origins
from dlasplit_workers.trt import contention
from dlasplit_workers.trt.build_input import BuildInput, build_input
from dlasplit_workers.trt.capabilities import CHIPS
from dlasplit_workers.trt.environment import Environment
from dlasplit_workers.trt.failures import describe_ending
from dlasplit_workers.trt.plan_json import io_scales
from dlasplit_workers.trt.together import Replies, Reply, replies_of

BUDGET_S = 540.0
"""The time for all deep checks. It leaves one of ten minutes for start-up and the plain checks."""

SILENCE_S = 90.0
"""A step that has logged nothing for this long is taken to hang."""

_STEP_SHARE = 1 / 3
"""The largest share of the budget for one step, so that a slow step leaves time for others."""

_LAST_SHARE = 1 / 36
"""No step starts with less than this share of the budget left."""

_MOST_CRASHES = 8
_MOST_DRIFT = 1e6  # JSON has no infinity

_log = logging.getLogger("dlasplit.doctor")


@dataclass(frozen=True)
class _BuiltEngine:
    """An engine on the disk, with what it takes to run it and to check its outputs."""

    request: Mapping[str, Any]
    samples: Path
    expected: Arrays | None


class Collector:
    """A recorder that runs each step in a process of its own, in `folder`, within the budget."""

    def __init__(self, machine: Machine, environment: Environment, folder: Path) -> None:
        self._machine, self._environment, self._folder = machine, environment, folder
        self._readings = machine.readings()
        names = self._readings.private_names
        self._redact = Redactor(names, folder, Path(environment.python).parent)
        self._start = time.monotonic()
        self._working: _BuiltEngine | None = None
        self._reference_error: str | None = None

    def collect(self) -> Recording:
        """Run the rule cases and the experiments, the most important first."""
        board = self._describe()
        idle_power = Power(rails=self._readings.rails, unreadable=self._readings.unreadable_rails)
        cases, case_steps = self._ask_cases()
        planned = list(experiments(board.dla))
        # The cores and the load need one engine, and matter more than the later engines do.
        engines = [self._build_and_run(experiment) for experiment in planned[:2]]
        other_cores = {core: self._on_core(core) for core in range(1, board.dla_cores)}
        loaded = self._under_load()
        engines += [self._build_and_run(experiment) for experiment in planned[2:]]
        return Recording(
            machine=board,
            cases=tuple(cases),
            case_steps=tuple(case_steps),
            engines=tuple(engines),
            other_cores=other_cores,
            load=loaded,
            power=idle_power,
            reference_error=self._reference_error,
            seconds=round(time.monotonic() - self._start, 1),
            budget_s=BUDGET_S,
        )

    def _describe(self) -> MachineRecord:
        try:
            power_mode = self._machine.power_mode()
        except DlasplitError:  # the plain checks report this
            power_mode = "unknown"
        return MachineRecord(
            module=self._readings.module or self._environment.gpu,
            tensorrt=self._environment.tensorrt,
            chip=CHIPS.get(self._environment.capability),
            dla_cores=self._environment.dla_cores,
            power_mode=power_mode,
            clocks_locked=self._readings.clocks_locked,
        )

    def _ask_cases(self) -> tuple[list[CaseRecord], list[TaskRecord]]:
        """Ask TensorRT about every rule case.

        One process answers them all. If a case crashes it, a new process goes on from the next.
        """
        records, requests, origins = [], [], []
        for number, case in enumerate(rule_cases()):
            path = self._folder / f"case{number}.onnx"
            graph = _save_model(case.model, path)
            records.append(CaseRecord(name=case.name, graph=graph, precision=case.precision))
            # An untyped model that may use INT8 may use FP16 too. A typed one has a single type.
            precision = case.precision or ("int8" if self._environment.typing == "weak" else "fp16")
            workload = Workload(graph=graph, model=path, model_sha256="", timing_only=True)
            given = self._input(
                workload, Plan(dict.fromkeys(graph.named, Choice("dla", precision)))
            )
            requests.append({"model": given.model, "nodes": given.nodes, "precision": precision})
            origins.append(given.origins)
        _log.info("Giving TensorRT %d small models, which cover every DLA rule.", len(records))
        answers: list[dict[str, Any]] = []
        steps: list[TaskRecord] = []
        end = time.monotonic() + _STEP_SHARE * BUDGET_S
        while len(answers) < len(records) and time.monotonic() < end:
            if len(steps) == _MOST_CRASHES:
                answers += [{"error": "too many cases before it had crashed."}] * len(records)
                break
            file = self._folder / f"answers{len(steps)}.jsonl"
            file.touch()
            request = {"cases": requests[len(answers) :], "answers": Output(file)}
            steps.append(self._step("ask-dla", request, end=end, shorten=warnings_only))
            answers += map(json.loads, file.read_text().split("\n")[:-1])
            if not steps[-1].error:
                break
            answers.append({"error": steps[-1].error})
        answered = list(map(self._answered, records, answers, origins))
        return answered + records[len(answered) :], steps

    def _answered(
        self, record: CaseRecord, answer: Mapping[str, Any], origins: Origins
    ) -> CaseRecord:
        """Return a case's record with TensorRT's answer filled in and redacted."""
        if "error" in answer:
            return replace(record, error=self._redact(answer["error"]))
        layers = (
            LayerAnswer(
                origins.nodes.get(node, node), kind, accepted, tuple(map(self._redact, warnings))
            )
            for node, kind, accepted, warnings in answer["layers"]
            if node not in origins.conversions
        )
        return replace(record, layers=tuple(layers))

    def _build_and_run(self, experiment: Experiment) -> EngineRecord:
        """Build an engine with the code that builds a search's trials, and run it."""
        model = self._folder / "model.onnx"
        graph = _save_model(experiment.model, model)
        plan, rng = experiment.plan(graph), np.random.default_rng(0)
        inputs = {
            name: rng.uniform(-1, 1, graph.tensors[name].shape).astype(np.float32)
            for name in graph.inputs
        }
        expected, scales = self._reference(model, inputs, [*graph.inputs, *graph.producer])
        workload = Workload(
            graph=graph,
            model=model,
            model_sha256="",
            scales=unified(graph, scales),
            timing_only=not scales,
        )
        engine = self._folder / f"{re.sub(r'[^A-Za-z0-9]+', '-', experiment.name)}.engine"
        samples = engine.with_suffix(".npz")
        keyed: dict[str, Any] = {f"0/{name}": array for name, array in inputs.items()}
        np.savez(samples, **keyed)
        given = self._input(workload, plan)
        request = {
            "model": given.model,
            "plan": given.plan,
            "engine": Output(engine, is_reused=True),
            "timing_cache": Output(self._folder / "timing.cache", is_reused=True),
            "is_loadable": experiment.purpose == "loadable",
        }
        if self._has_time():
            _log.info("Building and running: %s.", experiment.name)
        build, run = self._step("build", request), TaskRecord()
        if build.reply and not request["is_loadable"]:  # TensorRT cannot run a loadable
            loading = {"engine": engine, "dla_core": 0, "scales": io_scales(workload, plan)}
            built = _BuiltEngine(loading, samples, expected)
            run = (
                self._time(built, 0) if experiment.purpose == "placement" else self._run_once(built)
            )
            if run.reply and experiment.purpose == "placement":
                self._working = self._working or built
        name, purpose = experiment.name, experiment.purpose
        record = EngineRecord(
            name=name, purpose=purpose, graph=graph, plan=plan, build=build, run=run
        )
        if self._environment.typing == "weak":
            return record
        return replace(record, typed_choices=given.choices, origins=given.origins)

    def _input(self, workload: Workload, plan: Plan) -> BuildInput:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        return build_input(workload, plan, self._environment.typing, folder, is_inline=True)

    def _reference(
        self, model: Path, inputs: Arrays, tensors: list[str]
    ) -> tuple[Arrays | None, dict[str, float]]:
        """Return ONNX Runtime's outputs and the INT8 scales, or neither if it fails."""
        if self._reference_error:
            return None, {}
        try:
            (expected,) = run_on_host(model, [inputs])
            ranges = observe(model, tensors, Samples([Sample("noise", lambda: inputs)]), "minmax")
        except DlasplitError as error:
            self._reference_error = self._redact(str(error))
            return None, {}
        return expected, {name: limit / 127 for name, limit in ranges.limits.items()}

    def _on_core(self, core: int) -> TaskRecord:
        """Time the first working engine on another DLA core."""
        if not self._working:
            return TaskRecord()
        _log.info("Running on DLA core %d.", core)
        return self._time(self._working, core)

    def _under_load(self) -> TaskRecord:
        """Run at full speed while the power rails are read, and then on both cores at once."""
        if not self._working or not self._has_time():
            return TaskRecord()
        _log.info("Running flat out, to read the rails.")

        def loop(requests: Sequence[Reply], metered_s: float) -> Replies:
            first = self._task("loop", {})

            def read(result: ChildResult) -> Reply | Failure:
                step = self._record(result, first.log)
                return step.reply or Failure("run-failed", step.error or "time ran out.")

            tasks = [first._replace(request=request) for request in requests]
            return replies_of(self._machine.run_together(tasks, metered_s), read)

        start = time.monotonic()
        with self._machine.timing_lock():
            loaded = contention.under_load(
                loop, dict(self._working.request), Load(), self._environment.dla_cores
            )
        seconds = round(time.monotonic() - start, 1)
        if isinstance(loaded, Failure):
            return TaskRecord(error=loaded.message, seconds=seconds)
        return TaskRecord(reply=asdict(loaded), seconds=seconds)

    def _time(self, built: _BuiltEngine, core: int) -> TaskRecord:
        """Run, time and profile an engine as a search does."""
        with self._machine.timing_lock():
            return self._run_once(built, "run", dla_core=core, profile=True, ports=[])

    def _run_once(
        self, built: _BuiltEngine, task: str = "try-formats", **settings: Any
    ) -> TaskRecord:
        """Run an engine on its samples, and record the drift of its outputs."""
        outputs = self._folder / "outputs.npz"
        files = {"samples": built.samples, "outputs": Output(outputs)}
        step = self._step(task, {**built.request, **files, **settings})
        if not step.reply or not built.expected:
            return step
        with np.load(outputs) as stored:
            found = {name: stored[f"0/{name}"] for name in built.expected}
        return replace(step, drift=min(drift(found, built.expected), _MOST_DRIFT))

    def _left_s(self) -> float:
        return self._start + BUDGET_S - time.monotonic()

    def _has_time(self) -> bool:
        return self._left_s() > _LAST_SHARE * BUDGET_S

    def _step(
        self,
        task: str,
        request: dict[str, Any],
        end: float = math.inf,
        shorten: Callable[[Sequence[str]], list[str]] = shortened,
    ) -> TaskRecord:
        """Run one task, at most until `end`. A failure is recorded, not raised."""
        if not self._has_time():
            return TaskRecord()
        start, child = time.monotonic(), self._task(task, request, end)
        step = self._record(self._machine.run(child), child.log, shorten)
        return replace(step, seconds=round(time.monotonic() - start, 1))

    def _task(self, name: str, request: Reply, end: float = math.inf) -> ChildTask:
        most_s = min(_STEP_SHARE * BUDGET_S, self._left_s(), end - time.monotonic())
        log = self._folder / f"{uuid.uuid4().hex}.log"
        return ChildTask(self._environment.python, name, request, log, SILENCE_S, most_s)

    def _record(
        self,
        result: ChildResult,
        log: Path,
        shorten: Callable[[Sequence[str]], list[str]] = shortened,
    ) -> TaskRecord:
        """Return what came of a task, without anything that belongs to the user."""
        lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
        step = TaskRecord(log=tuple(map(self._redact, shorten(lines))))
        if result.has_succeeded:
            return replace(step, reply=result.reply)
        if result.overrun == "maximum":
            return step  # it was still working, so only our budget is to blame
        if result.reply:
            error = " ".join([result.reply["error"], *read_log(step.log).errors[-2:]])
        else:
            # The quoted words may be cut short, which would disguise a path, so redact first.
            log.write_text("\n".join(step.log), encoding="utf-8")
            error = describe_ending(result._replace(log_start=0), log)
        return replace(step, error=self._redact(error))


def _save_model(model: onnx.ModelProto, path: Path) -> Graph:
    """Save a model with its shapes. It is not prepared, since that might replace its nodes."""
    model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    onnx.save(model, path)
    return to_graph(ir.from_proto(model))
