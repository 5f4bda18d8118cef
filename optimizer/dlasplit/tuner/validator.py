"""Running engines on the whole validation set, and measuring the metric on their outputs.

The set goes through in chunks. Each chunk is one file, which every engine runs and FP32 too, and
the outputs are read one batch at a time. So memory does not grow with the set.
"""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dlasplit.metrics.evaluation import Evaluation
from dlasplit.pool.scheduler import JobResult, Scheduler, Task
from dlasplit.results import Validation
from dlasplit.selection.accuracy_notes import validation_sentence
from dlasplit.setup.prepare import SearchContext
from dlasplit.study.accuracy import UNREADABLE, run_in_fp32
from dlasplit.study.folder import StudyFolder
from dlasplit.study.state import StateKeeper
from dlasplit.study.trials import TrialView
from dlasplit.study.validation_set import ValidationSet
from dlasplit_spaces.accuracy.batches import read_batches, write_batches
from dlasplit_spaces.accuracy.tail import unknown_plugins
from dlasplit_spaces.ends.host import Ends
from dlasplit_spaces.errors import InputError, RunError
from dlasplit_spaces.plan import Choice, Plan
from dlasplit_spaces.samples.records import Arrays, Samples
from dlasplit_spaces.steps import step
from dlasplit_spaces.text import count, first_few
from dlasplit_workers.board import ENGINE_FILE, OUTPUTS_FILE, Failure, Job
from dlasplit_workers.locks import between_timings

_log = logging.getLogger(__name__)


class Validator:
    """Validates built engines, and stores the results in the study's state."""

    def __init__(
        self, folder: StudyFolder, context: SearchContext, keeper: StateKeeper, scheduler: Scheduler
    ) -> None:
        self._folder, self._context = folder, context
        self._keeper, self._scheduler = keeper, scheduler

    def run(self, trials: Sequence[TrialView], validation_set: ValidationSet) -> None:
        """Validate the trials on the study's own set, and store and log the results."""
        results = self.measure(trials, validation_set)
        self._keeper.update(validations={**self._keeper.state.validations, **results})
        simulated = ", simulated" if self._context.settings.probe.identity.simulated else ""
        for number, result in results.items():
            _log.info("Trial %d%s: %s", number, simulated, validation_sentence(result))

    def measure(
        self, trials: Sequence[TrialView], validation_set: ValidationSet
    ) -> dict[int, Validation]:
        """Run the trials' engines on a set, in one pass through it. Return the results by trial."""
        total, numbers = len(validation_set.samples), [str(trial.number) for trial in trials]
        _log.info(
            "Validating %s %s on %s.",
            "trials" if numbers[1:] else "trial",
            first_few(numbers),
            count(total, "sample"),
        )
        evaluation, jobs = validation_set.evaluation, {t.number: self._job(t) for t in trials}
        evaluation.reset()
        self._folder.validation.mkdir(parents=True, exist_ok=True)
        try:
            reference = self._reference_job()
            with step("Validating", "sample", total) as validating:
                for chunk in validation_set.chunks():
                    self._run_chunk(chunk, jobs, reference, evaluation)
                    validating.done += len(chunk)
        finally:
            shutil.rmtree(self._folder.validation, ignore_errors=True)
        return evaluation.results()

    def _job(self, trial: TrialView) -> Job:
        engine = self._folder.trial(trial.number).absolute() / ENGINE_FILE
        if trial.record and trial.record.engine_sha256 and not engine.exists():
            raise InputError(
                f"The study no longer has the engine of trial {trial.number}. Give another --trial."
            )
        return Job(
            workload=self._context.workload_of(trial.plan),
            plan=trial.plan,
            folder=self._folder.validation / f"trial {trial.number}",
            engine=engine if engine.exists() else None,
        )

    def _reference_job(self) -> Job | None:
        """Build an engine in FP32 and return a job for it, if the host cannot run the model."""
        workload = self._context.variants[0].workload
        if not unknown_plugins(workload.graph):
            return None
        _log.info("Building an engine in FP32, since the host cannot run the model's plugins.")
        layers = dict.fromkeys(workload.graph.named, Choice("gpu", "fp32"))
        build = Job(
            workload=replace(workload, samples=None, exposed=()),
            plan=Plan(layers, self._context.space.options, automatic=True),
            folder=self._folder.validation / "the build in FP32",
        )
        self._scheduler.run_all([_task(build)])
        engine = build.folder.absolute() / ENGINE_FILE
        return replace(build, folder=self._folder.validation / "the FP32 engine", engine=engine)

    def _run_chunk(
        self, chunk: Samples, jobs: Mapping[int, Job], reference: Job | None, evaluation: Evaluation
    ) -> None:
        inputs = self._folder.validation.absolute() / "inputs.npz"
        with between_timings():
            write_batches(inputs, chunk.batches(), chunk.pixels)
        every = filter(None, [*jobs.values(), reference])
        self._scheduler.run_all([_task(self._with_inputs(job, inputs)) for job in every])

        own = self._context.variants[0].workload
        names, count = own.graph.outputs, len(chunk.filled()) // chunk.rows
        of_engines = {number: _outputs(job, count) for number, job in jobs.items()}
        for number, job in jobs.items():
            if ends := self._ends_of(job):
                of_engines[number] = map(ends.outputs, read_batches(inputs), of_engines[number])
        if reference:
            of_fp32 = _outputs(reference, count)
        else:
            of_fp32 = run_in_fp32(own.model, own.graph, read_batches(inputs))
        with between_timings():
            for start, expected in zip(range(0, len(chunk), chunk.rows), of_fp32, strict=True):
                evaluation.add(
                    chunk.each[start : start + chunk.rows],
                    {name: expected[name] for name in names},
                    {number: next(batches) for number, batches in of_engines.items()},
                )

    def _with_inputs(self, job: Job, inputs: Path) -> Job:
        """Return a job that runs a chunk, which first passes through any end before its engine."""
        own = self._context.variants[0].workload.graph
        if job.workload.graph.inputs == own.inputs or not (ends := self._ends_of(job)):
            return replace(job, inputs=inputs)
        with between_timings():
            changed = inputs.with_stem(f"inputs of {job.folder.name}")
            write_batches(changed, map(ends.engine_inputs, read_batches(inputs)))
        return replace(job, inputs=changed)

    def _ends_of(self, job: Job) -> Ends | None:
        ends, wanted = self._context.variant_of(job.plan).ends, self._context.space.graph.outputs
        return ends.opened(self._folder.path, job.workload.graph, wanted) if ends else None


def _task(job: Job) -> Task:
    """Return a task whose failure ends the validation. Its folder is named for what it runs."""

    def finish(result: JobResult) -> None:
        if isinstance(result.outcome, Failure):
            raise RunError(
                f"Cannot validate, because {job.folder.name} failed: {result.outcome.message} "
                "Fix the cause, then try again."
            )

    return Task(job, finish, f"validate {job.folder.name}")


def _outputs(job: Job, count: int) -> Iterator[Arrays]:
    """Yield the outputs that a job left for each of `count` batches."""
    batches = read_batches(Path(job.folder, OUTPUTS_FILE))
    try:
        for _ in range(count):
            batch = next(batches)
            yield {name: batch[name] for name in job.workload.graph.outputs}
    except (*UNREADABLE, FileNotFoundError, StopIteration) as error:
        raise RunError(
            f"For {job.folder.name}, the board did not leave every output of every batch in "
            f"{OUTPUTS_FILE} ({error!r}). Make it run the job's `inputs`, then try again."
        ) from error
