"""The loop of a search for a deployment: build what the planner wants, and run it together."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dlasplit.deployment.engines import Engine, Slots
from dlasplit.deployment.fronts import FrontFinder
from dlasplit.deployment.jobs import describe_run, joint_job
from dlasplit.deployment.lower_rates import next_lowered_run
from dlasplit.deployment.members import SearchedModel, member_in
from dlasplit.deployment.planner import due_runs, may_propose, most_runs, propose, unconfirmed
from dlasplit.deployment.runs import Run, cost_of
from dlasplit.deployment.snapshot import ScenarioSnapshot
from dlasplit.pool.losses import BoardLosses
from dlasplit.pool.pool import open_pool
from dlasplit.pool.scheduler import JobResult, Scheduler, Task
from dlasplit.results import Ending, NoPlanError, Summary
from dlasplit.study.joint_runs import JointRunStore, RunRecord
from dlasplit.study.settings import Baselines, Budget
from dlasplit.study.state import StateKeeper
from dlasplit.study.status import StatusFile
from dlasplit.tuner.session import reopened_tuner
from dlasplit.tuner.validation_session import validate_trial
from dlasplit_spaces.errors import RunError
from dlasplit_spaces.space.records import Params
from dlasplit_workers.board import LOG_FILE, Failure
from dlasplit_workers.sources import HeldBoards

_log = logging.getLogger(__name__)


class DeploymentTuner:
    """Runs a scenario's study until it ends or is interrupted. It is the study's only writer."""

    def __init__(
        self, study: ScenarioSnapshot, store: JointRunStore, boards: HeldBoards, status: StatusFile
    ) -> None:
        self._study, self._scenario, self._store = study, study.scenario, store
        self._boards, self._status = boards, status
        self._keeper = StateKeeper(store, idle_s=lambda: 0)
        self._finders: dict[str, FrontFinder] = {}
        # If every run has failed, the user has presumably fixed the cause before resuming.
        self._n_disregarded = 0 if any(run.figures for run in study.runs) else len(study.runs)

    def run(self, baselines: Baselines | None = None) -> Summary:
        """Search until there is a reason to stop, and return what the study has found."""
        self._keeper.update(ended=None)
        _log.info(
            "Searching for a deployment on %s. Goal: %s.",
            self._scenario.probe.identity,
            self._scenario.goal,
        )
        for name in self._searched():
            self._build(name, (), baselines)
        while not (ending := self._step()):
            self._keeper.update()
            self._post_status()
        self._keeper.update(ended=ending)
        self._post_status()
        study = replace(self._study, ended=ending)
        if study.runs and not any(run.figures for run in study.runs):
            last = study.summary().failures[-1]
            raise RunError(
                f"Every joint run failed. The last: {last.kind}: {last.message} "
                f"Read {study.folder.trial(last.trial) / LOG_FILE}, fix the cause, then run "
                "`dlasplit resume`."
            )
        study.check_has_best()
        return study.summary()

    def _step(self) -> Ending | None:
        """Do the next thing that is due, or return the reason to stop."""
        scenario, study = self._scenario, self._study
        if due := due_runs(scenario, study.engines, self._counted_runs()):
            self._run_jointly(due)
            return None
        ending, slots = self._spent_budget(), None
        if not ending:
            _log.debug("Choosing the next deployment")
            slots = propose(scenario, self._all_engines(), self._counted_runs())
        if slots:
            self._try(slots)
        elif not self._validate_best() and not self._try_lower_rates():
            if not (slots := unconfirmed(scenario, self._counted_runs())):
                return ending or self._convergence()
            self._run_jointly([slots])
        return None

    def _post_status(self) -> None:
        """Show the builds of all models in the status file, in place of the last model's."""
        builds = sum(member.builds for member in self._study.members.values())
        minutes = self._study.build_minutes
        self._status.post(finished=builds, total=None, build_minutes=minutes, best_latency_ms=None)

    def _counted_runs(self) -> Sequence[Run]:
        return self._study.runs[self._n_disregarded :]

    def _spent_budget(self) -> Ending | None:
        if not may_propose(self._scenario, self._counted_runs()):
            most = most_runs(self._scenario)
            return Ending("trials", f"The budget of {most:.0f} joint runs is used up.")
        if self._is_out_of_time():
            return Ending("time", "The time to search is used up.")
        return None

    def _convergence(self) -> Ending:
        spent = [name for name in self._searched() if not self._may_build(name)]
        if spent and self._study.best:
            return Ending(
                "trials",
                "No other deployment of these engines is worth a run, and the builds of "
                f"{', '.join(spent)} are used up. With more --trials, `dlasplit resume` may gain "
                "more.",
            )
        return Ending("converged", "No other deployment is worth a build or a run.")

    def _searched(self) -> dict[str, SearchedModel]:
        return {
            name: one for name, one in self._study.members.items() if isinstance(one, SearchedModel)
        }

    def _may_build(self, name: str) -> bool:
        return self._has_budget(self._study.members[name].builds)

    def _has_budget(self, builds: int) -> bool:
        """Tell whether a model with this many builds may have another. Each needs one at least."""
        has_trials = builds < (self._scenario.budget.trials or math.inf)
        return not builds or (has_trials and not self._is_out_of_time())

    def _is_out_of_time(self) -> bool:
        return self._keeper.spent_s() >= (self._scenario.budget.time_s or math.inf)

    def _all_engines(self) -> dict[str, list[Engine]]:
        """Return each model's built engines, and its predicted front if it has builds left."""
        scenario = self._scenario
        engines = {name: list(own) for name, own in self._study.engines.items()}
        for name, member in self._searched().items():
            if self._may_build(name):
                study = member.study
                if name not in self._finders:
                    self._finders[name] = FrontFinder(
                        member.name,
                        study.space,
                        study.settings.goal,
                        scenario.probe.chip,
                        scenario.seed,
                    )
                most_ms = scenario.longest_latency_ms(scenario.model(member.name))
                engines[member.name] += self._finders[name].front(study.trials, most_ms)
        return engines

    def _try(self, slots: Slots) -> None:
        """Run a deployment or, if it has unbuilt engines, only build those."""
        unbuilt = {self._study.member_name(one): one.params for one, _, _ in slots if one.params}
        for name, params in unbuilt.items():
            self._build(name, [params])
        if not unbuilt:
            self._run_jointly([slots])

    def _build(
        self, name: str, plans: Sequence[Params], baselines: Baselines | None = None
    ) -> None:
        """Build a model's unfinished trials, its baselines and these plans, in its own study."""
        folder, boards = self._searched()[name].study.folder, self._scenario.board_settings
        with reopened_tuner(
            folder, boards, Budget(), self._boards, baselines, self._status
        ) as tuner:
            tuner.build(plans, name, self._has_budget)
        self._read_again(name)

    def _validate_best(self) -> bool:
        """Run one of the best deployment's engines on its validation set, if any is due."""
        for engine, _, _ in self._study.best.slots if self._study.best else ():
            member = self._searched().get(name := self._study.member_name(engine))
            if (
                member
                and member.study.settings.validation
                and not member.study.measured_trial(engine.trial).validation
            ):
                boards = self._scenario.board_settings
                try:
                    validate_trial(
                        member.study.folder,
                        None,
                        None,
                        engine.trial,
                        boards,
                        self._boards,
                        self._status,
                    )
                except NoPlanError:
                    _log.info("%s, trial %d, is too low on its metric.", name, engine.trial)
                self._read_again(name)
                return True
        return False

    def _try_lower_rates(self) -> bool:
        """Make a run at lower rates, if no deployment keeps the full ones and such a run is due."""
        scenario, study = self._scenario, self._study
        if study.best or not study.closest or not scenario.is_paced:
            return False
        if due := next_lowered_run(scenario, study.engines, study.runs, study.lowered_runs):
            slots, rate_share = due
            self._run_jointly([slots], rate_share)
        return bool(due)

    def _read_again(self, name: str) -> None:
        model = self._study.members[name].name
        member = member_in(self._study.folder.of_model(name), model, is_bundle=False)
        self._study = replace(self._study, members={**self._study.members, name: member})

    def _run_jointly(self, deployments: Sequence[Slots], rate_share: float = 1) -> None:
        scenario, first = self._scenario, len(self._study.records)
        jobs = [
            joint_job(self._study, slots, number, rate_share)
            for number, slots in enumerate(deployments, first)
        ]
        losses = BoardLosses(self._study.folder.path, self._keeper)
        # One at a time, so that each run's folder has the number that the study gives it.
        with (
            open_pool(
                scenario.board_settings,
                self._boards,
                jobs[0].workload,
                self._status,
                scenario.probe.identity,
            ) as (pool, _),
            losses.counting(),
        ):
            scheduler = Scheduler(pool, losses)
            for number, (slots, job) in enumerate(zip(deployments, jobs, strict=True), first):
                _log.debug("Running the engines together")
                finish = partial(self._finish_run, slots, rate_share)
                scheduler.run_all([Task(job, finish, str(number))])

    def _finish_run(self, slots: Slots, rate_share: float, result: JobResult) -> None:
        """Store a joint run, and report it."""
        outcome = (
            result.outcome if isinstance(result.outcome, Failure) else result.outcome.joint_run
        )
        assert outcome
        record = RunRecord(
            slots=tuple(slot.stored() for slot in slots),
            outcome=outcome,
            board=result.board,
            rate_share=rate_share,
        )
        study = replace(self._study, records=[*self._study.records, record])
        run = study.all_runs[-1]
        self._store.add(record, cost_of(self._scenario, run) if run.figures else None)
        self._study = study
        _log.info("Joint run %d: %s", run.number, describe_run(study, run))
