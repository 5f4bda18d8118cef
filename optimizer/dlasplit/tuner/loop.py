"""The search loop: ask Optuna for a plan, have a board build it, and tell Optuna the result."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from dlasplit.pool.losses import BoardLosses
from dlasplit.pool.references import references_among
from dlasplit.pool.scheduler import JobResult, Scheduler, Task
from dlasplit.results import Ending, Summary
from dlasplit.samplers.registry import sampler_for
from dlasplit.selection.baselines import baseline_name
from dlasplit.selection.default_share import resolve_defaults
from dlasplit.selection.no_plan import no_plan_error
from dlasplit.selection.noise import noise
from dlasplit.selection.result import build_minutes
from dlasplit.selection.summary import summarize
from dlasplit.selection.under_load import rank_under_load
from dlasplit.setup.initial_trials import (
    baseline_decision,
    deserves_more_time,
    missing_initial_trials,
)
from dlasplit.setup.preflight import warn_of_lowered_share
from dlasplit.setup.prepare import SearchContext
from dlasplit.study.accuracy import AccuracyChecker
from dlasplit.study.earlier_trials import read_earlier_trials
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import Budget, InitialTrial
from dlasplit.study.state import StateKeeper
from dlasplit.study.store import StudyStore
from dlasplit.study.trials import BuildRecord, TrialView
from dlasplit.tuner.engine_files import flush_files, prune_engines
from dlasplit.tuner.progress import Progress, estimate_progress, log_trial
from dlasplit.tuner.remeasure import Remeasurer, job_seed
from dlasplit_spaces.errors import RunError
from dlasplit_spaces.plan import Choice
from dlasplit_spaces.space.records import Params
from dlasplit_spaces.text import count
from dlasplit_workers.board import LOG_FILE, Job

_log = logging.getLogger(__name__)

_FAILURES_TO_GIVE_UP = 6


class Tuner:
    """Runs a study until it ends or is interrupted. It is the study's only writer."""

    def __init__(self, folder: StudyFolder, store: StudyStore, context: SearchContext) -> None:
        settings, space = context.settings, context.space
        self._folder, self._settings, self._space = folder, settings, space
        self._store, self._context = store, context
        self._sampler = store.study.sampler = sampler_for(
            settings, space, read_earlier_trials(folder, space)
        )
        self._checker = AccuracyChecker(folder.path, settings, space.graph)
        self._keeper = StateKeeper(store, lambda: self._scheduler.no_board_s)
        self._losses = BoardLosses(folder.path, self._keeper)
        self._scheduler: Scheduler = Scheduler(context.pool, self._losses)
        self._remeasurer = Remeasurer(folder, context, self._keeper)
        self._goal = settings.goal
        self._title: str | None = None
        self._skipped: set[Choice] = set()
        """The baselines that the log has called skipped."""

        earlier = store.trials()
        timed_out = [
            trial for trial in earlier if deserves_more_time(trial, settings.board_settings)
        ]
        self._timed_out_baselines = {str(trial.baseline) for trial in timed_out}
        self._disregarded = {trial.number for trial in timed_out}
        """The earlier trials whose failure no longer counts, so that they are built again."""
        if not any(trial.figures for trial in earlier):
            # Every build failed, and the user has presumably fixed the cause before resuming.
            self._disregarded |= {trial.number for trial in earlier if trial.record}

    def run(self) -> Summary:
        """Search until there is a reason to stop, and return what the study has found."""
        with self._losses.counting():
            self._begin()
            # Timing the finalists again can change the best trial, and so the reason to stop.
            while not self._keeper.state.ended:
                first = [*self._remeasurer.background_build_tasks(), *self._unfinished_builds()]
                self._scheduler.run_all(first, self._next_build)
                self._remeasurer.run(self._scheduler, self._store.trials, self._goal)
                self._keeper.update(ended=self._reason_to_stop())
            self._refresh()
            return self._conclude()

    def build(self, plans: Sequence[Params], title: str, has_budget: Callable[[int], bool]) -> None:
        """Build the unfinished trials, the baselines and these plans, and ask the sampler nothing.

        The search of a scenario does this. The log has the model's `title` before each trial.
        `has_budget` tells whether a study with so many trials may start another.
        """
        self._title = title
        waiting = [InitialTrial(params) for params in plans]

        def next_build() -> Task | None:
            self._log_skipped_baselines()
            initial = next(iter(self._missing_initial_trials()), None)
            if (initial or waiting) and has_budget(self._store.count_trials()):
                return self._build(self._store.ask(initial or waiting.pop(0)))
            return None

        with self._losses.counting():
            self._update_goal()
            self._refresh()
            self._scheduler.run_all(self._unfinished_builds(), next_build)
            self._check_built(summarize(self._settings, self._space, self._store.trials()))
            self._keeper.update(ended=Ending("trials", "Its scenario's search chose its builds."))

    def measure(self, initial: InitialTrial) -> TrialView:
        """Build one plan after any unfinished trials, rank it as a search would, and return it."""
        with self._losses.counting():
            self._update_goal()
            self._refresh()
            tasks = [*self._remeasurer.background_build_tasks(), *self._unfinished_builds()]
            trial = self._store.ask(initial)
            self._settings = replace(self._settings, budget=Budget(trials=trial.number + 1))
            self._scheduler.run_all([*tasks, self._build(trial)])
            self._remeasurer.run(self._scheduler, self._store.trials, self._goal)
            self._refresh()
        return next(one for one in self._store.trials() if one.number == trial.number)

    def _begin(self) -> None:
        # Runs under load that failed are forgotten, so that this run tries them again.
        loads = {number: load for number, load in self._keeper.state.loads.items() if load}
        self._keeper.update(ended=None, loads=loads)
        self._update_goal()
        self._refresh()
        _log.info(
            "Searching on %s: %s. Goal: %s.",
            count(self._scheduler.size, "board"),
            self._settings.probe.identity,
            self._goal,
            extra={"progress": self._progress()},
        )

    def _unfinished_builds(self) -> list[Task]:
        """Finish the interrupted trials whose result was saved, and return builds for the rest."""
        tasks = []
        for trial in self._store.unfinished():
            if record := trial.record or self._folder.read_unsaved(trial.number):
                self._store.tell(trial.number, self._goal, record)
            else:
                _log.info("Trial %d was interrupted, and is built again.", trial.number)
                tasks.append(self._build(trial))
        return tasks

    def _next_build(self) -> Task | None:
        """Start the next trial, or return `None` if the search should stop.

        The initial trials come first, and then the sampler chooses. A baseline that now has a
        longer timeout is built even if the budget is used up.
        """
        self._log_skipped_baselines()
        missing = self._missing_initial_trials()
        retries = [initial for initial in missing if initial.baseline in self._timed_out_baselines]
        if retries:
            _log.info(
                "The baseline %s timed out, and is built again with more time.", retries[0].baseline
            )
        elif (not missing and self._is_budget_reserved()) or self._reason_to_stop():
            return None
        return self._build(self._store.ask(next(iter(retries or missing), None)))

    def _is_budget_reserved(self) -> bool:
        """Tell whether the trials that are left must be kept for baselines that are undecided.

        Otherwise no board waits for that decision: the sampler has a use for it meanwhile.
        """
        most = self._settings.budget.trials or math.inf
        undecided = baseline_decision(self._settings, self._space, self._counted_trials()).undecided
        return bool(undecided) and len(self._store.trials()) + len(undecided) >= most

    def _log_skipped_baselines(self) -> None:
        """Say which baselines are newly skipped, and which are no longer."""
        decision = baseline_decision(self._settings, self._space, self._counted_trials())
        for choice, why in decision.skipped.items():
            if choice not in self._skipped:
                _log.info("Skipping the baseline %s: %s.", baseline_name(choice), why)
        for choice in self._skipped.intersection(decision.due):
            _log.info("By the newest results, %s is needed after all.", baseline_name(choice))
        self._skipped = set(decision.skipped)

    def _reason_to_stop(self) -> Ending | None:
        budget, trials = self._settings.budget, self._store.trials()
        if budget.trials and len(trials) >= budget.trials:
            return Ending("trials", f"The budget of {count(budget.trials, 'trial')} is used up.")
        if budget.time_s and self._keeper.spent_s() >= budget.time_s:
            return Ending("time", "The time to search is used up.")
        if self._missing_initial_trials():
            return None
        finished = [trial for trial in self._counted_trials() if trial.record]
        if len(finished) >= _FAILURES_TO_GIVE_UP and not any(trial.figures for trial in finished):
            return Ending("failures", "Every build failed.")
        return self._sampler.reason_to_stop(self._store.study)

    def _counted_trials(self) -> list[TrialView]:
        return [trial for trial in self._store.trials() if trial.number not in self._disregarded]

    def _missing_initial_trials(self) -> list[InitialTrial]:
        return missing_initial_trials(self._settings, self._space, self._counted_trials())

    def _build(self, trial: TrialView) -> Task:
        """Return the task that builds a trial's engine, and that then records the result."""
        job = Job(
            workload=self._context.workload_of(trial.plan),
            plan=trial.plan,
            folder=self._folder.trial(trial.number),
            seed=job_seed(self._settings.sampler_settings.seed, trial.number, 0),
        )
        return Task(job, lambda result: self._finish_trial(trial, result), str(trial.number))

    def _finish_trial(self, built: TrialView, result: JobResult) -> None:
        """Check an engine's accuracy, store its trial, and report it."""
        number, variant = built.number, self._context.variant_of(built.plan)
        folder = self._folder.trial(number)
        record = BuildRecord(
            outcome=result.outcome,
            board=result.board,
            seconds=result.seconds,
            build_timeout_s=self._settings.board_settings.build_timeout_s,
        )
        record = self._checker.with_accuracy(record, folder, variant.space.graph, variant.ends)
        record = replace(record, engine_sha256=flush_files(folder))
        with self._folder.saving(number, record):
            self._store.tell(number, self._goal, record)
        self._keeper.update()
        self._update_goal()
        trials = self._store.trials()
        trial = next(trial for trial in trials if trial.number == number)
        simulated = self._settings.probe.identity.simulated
        log_trial(trial, trials, self._goal, self._space, simulated, self._progress(), self._title)
        prune_engines(self._folder, trials, self._goal)
        self._refresh()

    def _refresh(self) -> None:
        """Pass the newest results on to the speed check, the status file and the dashboard."""
        speed = self._scheduler.guard.speed
        while speed.corrections:
            number, timings = speed.corrections.popitem()
            self._keeper.update(retimings={number: timings, **self._keeper.state.retimings})
        trials, progress = self._store.trials(), self._progress()
        ranking = rank_under_load(trials, self._goal)
        best = ranking[0].figures if ranking else None
        self._context.status.post(
            finished=progress.finished,
            total=progress.total,
            build_minutes=build_minutes(trials, self._settings),
            best_latency_ms=best and best.latency_ms,
        )
        self._store.publish_ranking(self._goal, ranking)
        speed.references = references_among(trials, self._folder, self._context.workload_of)
        speed.noise = noise(trials) or 0

    def _conclude(self) -> Summary:
        """Return the summary, or raise the error for a study that has no plan to offer."""
        trials = self._store.trials()
        summary = summarize(self._settings, self._space, trials, ended=self._keeper.state.ended)
        self._check_built(summary)
        if (loads := self._keeper.state.loads) and not any(loads.values()):
            raise RunError(
                "No finalist could run under the load. Fix the cause above, then run "
                "`dlasplit resume`. Or take the best plan as it is with `dlasplit export`."
            )
        if not summary.best:
            raise no_plan_error(summary)
        return summary

    def _check_built(self, summary: Summary) -> None:
        if summary.failures and not summary.trials.complete:
            last = summary.failures[-1]
            raise RunError(
                f"Every build failed. The last: {last.kind}: {last.message} "
                f"Read {self._folder.trial(last.trial) / LOG_FILE}, fix the cause, then run "
                "`dlasplit resume`."
            )

    def _update_goal(self) -> None:
        """Work out the default DLA share again, since a build may have shown it to be too high."""
        asked, before = self._settings.goal, self._goal
        self._goal = resolve_defaults(asked, self._space, self._store.trials())
        if self._goal != before and asked.minimize != "gpu-time":
            warn_of_lowered_share(self._goal.min_dla_share)

    def _progress(self) -> Progress:
        spent_s, boards = self._keeper.state.spent_s, self._scheduler.size or 1
        return estimate_progress(self._store.trials(), self._settings, spent_s, boards)
