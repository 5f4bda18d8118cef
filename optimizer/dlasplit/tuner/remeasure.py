"""Running the leading engines again: alone, to beat the noise, and then under the user's load."""

import logging
import shutil
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from dlasplit.goal import Goal
from dlasplit.pool.scheduler import JobResult, Scheduler, Task
from dlasplit.selection.ranking import RETIMINGS, due_for_retiming
from dlasplit.selection.under_load import due_for_load
from dlasplit.setup.prepare import SearchContext
from dlasplit.study.folder import StudyFolder
from dlasplit.study.state import StateKeeper
from dlasplit.study.trials import TrialView
from dlasplit.tuner.engine_files import keep_files
from dlasplit.tuner.progress import report_load
from dlasplit_spaces.errors import RunError
from dlasplit_spaces.plan import Choice, Plan
from dlasplit_workers.board import ENGINE_FILE, LOG_FILE, Failure, Job, Load, Measurement

_log = logging.getLogger(__name__)


def job_seed(seed: int, number: int, timing: int) -> int:
    return zlib.crc32(repr((seed, number, timing)).encode())


class Remeasurer:
    def __init__(self, folder: StudyFolder, context: SearchContext, keeper: StateKeeper) -> None:
        self._folder, self._context, self._keeper = folder, context, keeper
        self._settings = context.settings

    def background_build_tasks(self) -> list[Task]:
        """The other model's build. It comes first, so that its failure wastes no search."""
        if not self._settings.beside or self._keeper.state.is_beside_built:
            return []
        workload, folder = self._folder.beside_workload(self._settings), self._folder.beside
        layers = dict.fromkeys(workload.graph.named, Choice("gpu", "fp16"))
        options = replace(self._context.space.options, sparse_weights=False)

        def finish(done: JobResult) -> None:
            name = self._settings.beside and self._settings.beside.name
            if isinstance(done.outcome, Failure):
                raise RunError(
                    f"Cannot build {name} to run beside: {done.outcome.message} "
                    f"Read {folder / LOG_FILE}, then resume, or search without --beside."
                )
            keep_files(folder)
            self._keeper.update(is_beside_built=True)
            _log.info("Built %s for the GPU, to run beside the finalists.", name)

        plan = Plan(layers, options, automatic=True)
        return [Task(Job(workload=workload, plan=plan, folder=folder), finish, "beside")]

    def run(
        self, scheduler: Scheduler, trials: Callable[[], Sequence[TrialView]], goal: Goal
    ) -> None:
        while True:
            if due := due_for_retiming(trials(), goal):
                _log.debug("Timing %s again", ", ".join(f"trial {one.number}" for one in due))
                scheduler.run_all(map(self._retiming, due))
            elif self._settings.has_load and (due := due_for_load(trials(), goal)):
                _log.debug("Running %s under load", ", ".join(f"trial {a.number}" for a in due))
                scheduler.run_all(map(self._loading, due))
            else:
                return

    def _retiming(self, trial: TrialView) -> Task:
        def note(done: JobResult) -> None:
            again = done.outcome
            latency_ms = again.timing.median_ms if isinstance(again, Measurement) else None
            timings = (*trial.retimings, latency_ms)
            if done.is_set_aside:  # so that no more boards are lost on its other timings
                timings += (None,) * (RETIMINGS - len(timings))
            retimings = {**self._keeper.state.retimings, trial.number: timings}
            self._keeper.update(retimings=retimings)

        return self._again(trial, None, note)

    def _loading(self, trial: TrialView) -> Task:
        def note(done: JobResult) -> None:
            found = done.outcome.under_load if isinstance(done.outcome, Measurement) else None
            self._keeper.update(loads={**self._keeper.state.loads, trial.number: found})
            if found:
                report_load(trial, found, self._settings)

        engine = self._folder.beside.absolute() / ENGINE_FILE
        load = Load(
            fps=self._settings.fps,
            has_neighbour=bool(self._settings.beside),
            beside=engine if engine.exists() else None,
        )
        return self._again(trial, load, note)

    def _again(
        self, trial: TrialView, load: Load | None, note: Callable[[JobResult], None]
    ) -> Task:
        engine = self._folder.trial(trial.number) / ENGINE_FILE
        job = Job(
            workload=self._context.workload_of(trial.plan),
            plan=trial.plan,
            folder=engine.with_name("again"),
            seed=job_seed(self._settings.strategy.seed, trial.number, len(trial.retimings) + 1),
            engine=engine.absolute() if engine.exists() else None,
            load=load,
        )

        def finish(done: JobResult) -> None:
            if isinstance(done.outcome, Measurement):
                shutil.rmtree(job.folder)
            else:
                how = "under load" if load else "again"
                _log.warning(
                    "Trial %d failed to run %s: %s", trial.number, how, done.outcome.message
                )
            note(done)

        return Task(job, finish, f"{trial.number}-{'load' if load else 'again'}")
