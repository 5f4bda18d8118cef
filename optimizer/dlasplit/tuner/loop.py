"""The search loop: refill each board as it finishes, then hold the finals."""

import logging
from dataclasses import replace

import optuna

from dlasplit.pool.losses import BoardLosses
from dlasplit.pool.references import references_among
from dlasplit.pool.scheduler import JobResult, Scheduler, Task
from dlasplit.results import Ending, Summary
from dlasplit.samplers.registry import sampler_for
from dlasplit.selection.default_share import resolve_defaults
from dlasplit.selection.ranking import noise
from dlasplit.selection.summary import no_plan, summarize
from dlasplit.selection.under_load import rank_under_load
from dlasplit.setup import initial_trials
from dlasplit.setup.preflight import note_default_share
from dlasplit.setup.prepare import SearchContext
from dlasplit.study import store
from dlasplit.study.accuracy import AccuracyChecker
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import InitialTrial
from dlasplit.study.state import StateKeeper
from dlasplit.study.trials import (
    BuildRecord,
    TrialReader,
    TrialView,
    read_record,
    view_of,
)
from dlasplit.tuner.engine_files import keep_files, prune_engines
from dlasplit.tuner.progress import Progress, progress, report_trial
from dlasplit.tuner.remeasure import Remeasurer, job_seed
from dlasplit_spaces.errors import RunError
from dlasplit_spaces.text import count
from dlasplit_workers.board import LOG_FILE, Job

_log = logging.getLogger(__name__)

_FAILURES_TO_GIVE_UP = 6


class Tuner:
    """The one writer of a study, for one run."""

    def __init__(self, folder: StudyFolder, study: optuna.Study, context: SearchContext) -> None:
        settings, space = context.settings, context.space
        self._folder, self._settings, self._space = folder, settings, space
        self._study, self._context = study, context
        self._sampler = study.sampler = sampler_for(settings, space)
        self._reader = TrialReader(space)
        self._checker = AccuracyChecker(folder.path, settings, space.graph)
        self._keeper = StateKeeper(study, lambda: self._scheduler.no_board_s)
        self._losses = BoardLosses(folder.path, self._keeper)
        self._scheduler: Scheduler = Scheduler(context.pool, self._losses)
        self._live = context.pool.live
        self._remeasurer = Remeasurer(folder, context, self._keeper)
        self._goal = settings.goal
        # Where every build failed, the user has mended something since: begin again.
        earlier = self._trials()
        in_vain = not any(one.figures for one in earlier)
        self._void = {one.number for one in earlier if one.record and in_vain}
        timed_out = [a for a in earlier if initial_trials.deserves_more_time(a, settings.where)]
        self._void |= {trial.number for trial in timed_out}
        self._timed_out = {str(trial.baseline) for trial in timed_out}

    def run(self) -> Summary:
        with self._losses.counting():
            return self._search()

    def _search(self) -> Summary:
        passed = {number: one for number, one in self._keeper.state.loads.items() if one}
        self._keeper.update(ended=None, loads=passed)
        self._settle_goal()
        self._take_stock()
        _log.info(
            "Searching on %s: %s. Goal: %s.",
            count(self._scheduler.size, "board"),
            self._settings.probe.identity,
            self._goal,
            extra={"progress": self._progress()},
        )
        # A leader that its further timings unseat can make more builds worthwhile.
        while not self._keeper.state.ended:
            self._scheduler.run_all(
                [*self._remeasurer.background_build_tasks(), *self._unfinished()], self._next_build
            )
            self._remeasurer.run(self._scheduler, self._trials, self._goal)
            self._keeper.update(ended=self._reason_to_stop())
        self._take_stock()
        return self._conclude()

    def _unfinished(self) -> list[Task]:
        tasks = []
        for trial in store.unfinished(self._study, self._space):
            if record := read_record(trial) or self._folder.read_unsaved(trial.number):
                store.tell(trial, self._space, self._goal, record)
            else:
                _log.info("Trial %d was interrupted, and is built again.", trial.number)
                tasks.append(self._build(trial))
        return tasks

    def _next_build(self) -> Task | None:
        """A baseline that now has a longer timeout is built even if the budget is used up."""
        missing = self._missing_initial_trials()
        if initial_trial := next((o for o in missing if o.baseline in self._timed_out), None):
            _log.info(
                "The baseline %s timed out, and is built again with more time.",
                initial_trial.baseline,
            )
        elif self._reason_to_stop():
            return None
        else:
            initial_trial = next(iter(missing), None)
        return self._build(store.ask(self._study, self._space, initial_trial))

    def _reason_to_stop(self) -> Ending | None:
        budget = self._settings.budget
        if budget.trials and len(self._trials()) >= budget.trials:
            return Ending("trials", f"The budget of {count(budget.trials, 'trial')} is used up.")
        if budget.time_s and self._keeper.spent_s() >= budget.time_s:
            return Ending("time", "The time to search is used up.")
        if self._missing_initial_trials():
            return None
        finished = [one for one in self._trials() if one.record and one.number not in self._void]
        if len(finished) >= _FAILURES_TO_GIVE_UP and not any(one.figures for one in finished):
            return Ending("failures", "Every build failed.")
        return self._sampler.reason_to_stop(self._study)

    def _missing_initial_trials(self) -> list[InitialTrial]:
        counted = [one for one in self._trials() if one.number not in self._void]
        return initial_trials.missing_initial_trials(self._settings, self._space, counted)

    def _build(self, trial: optuna.Trial) -> Task:
        folder = self._folder.trial(trial.number)

        def finish(done: JobResult) -> None:
            record = BuildRecord(
                outcome=done.outcome,
                board=done.board,
                seconds=done.seconds,
                build_timeout_s=self._settings.where.build_timeout_s,
            )
            record = self._checker.with_accuracy(record, folder)
            record = replace(record, engine_sha256=keep_files(folder))
            with self._folder.saving(trial.number, record):
                store.tell(trial, self._space, self._goal, record)
            self._report(trial.number)

        plan = view_of(self._space, trial).plan
        seed = job_seed(self._settings.strategy.seed, trial.number, 0)
        job = Job(workload=self._context.workload_of(plan), plan=plan, folder=folder, seed=seed)
        return Task(job, finish, str(trial.number))

    def _report(self, number: int) -> None:
        self._keeper.update()
        self._settle_goal()
        trials = self._trials()
        trial = next(one for one in trials if one.number == number)
        simulated = self._settings.probe.identity.simulated
        report_trial(trial, trials, self._goal, self._space, simulated, self._progress())
        prune_engines(self._folder, trials, self._goal)
        self._take_stock()

    def _take_stock(self) -> None:
        speed = self._scheduler.watch.speed
        while speed.corrections:
            number, timings = speed.corrections.popitem()
            self._keeper.update(retimings={number: timings, **self._keeper.state.retimings})
        trials, now = self._trials(), self._progress()
        best = next((one.figures for one in rank_under_load(trials, self._goal)), None)
        self._live.post(
            finished=now.finished, total=now.total, best_latency_ms=best and best.latency_ms
        )
        speed.references = references_among(trials, self._folder, self._context.workload_of)
        speed.noise = noise(trials) or 0

    def _conclude(self) -> Summary:
        trials = self._trials()
        summary = summarize(self._settings, self._space, trials, ended=self._keeper.state.ended)
        if summary.failures and not summary.trials.complete:
            last = summary.failures[-1]
            raise RunError(
                f"Every build failed. The last: {last.kind}: {last.message} "
                f"Read {self._folder.trial(last.trial) / LOG_FILE}, mend the cause, then resume."
            )
        if (loads := self._keeper.state.loads) and not any(loads.values()):
            raise RunError(
                "No finalist could run under the load. Mend the cause above, then resume. "
                "Or export the best plan as it is."
            )
        if not summary.best:
            raise no_plan(summary, trials)
        return summary

    def _settle_goal(self) -> None:
        asked, before = self._settings.goal, self._goal
        self._goal = resolve_defaults(asked, self._space, self._trials())
        if self._goal != before and asked.minimize != "gpu-time":
            note_default_share(self._goal.min_dla_share)

    def _trials(self) -> list[TrialView]:
        return self._reader.read(self._study)

    def _progress(self) -> Progress:
        return progress(
            self._trials(), self._settings, self._keeper.state.spent_s, self._scheduler.size or 1
        )
