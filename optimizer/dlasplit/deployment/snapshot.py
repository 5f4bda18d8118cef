"""Reading a scenario's study as it stands, without disturbing a search that may be running."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dlasplit.deployment.baselines import baseline_deployments
from dlasplit.deployment.engines import Engine, Slot, key_of
from dlasplit.deployment.members import Member, SearchedModel, member_in
from dlasplit.deployment.runs import Run, deployment_of, lateness_of, ranked
from dlasplit.deployment.verdict import advice_for, verdict_of
from dlasplit.disk import AnyPath
from dlasplit.results import Counts, Ending, FailedTrial, NoPlanError, Summary
from dlasplit.selection.result import build_minutes
from dlasplit.study.joint_runs import RunRecord, open_joint_runs
from dlasplit.study.scenario import Scenario, ScenarioFolder
from dlasplit.study.status import StatusFile
from dlasplit_spaces.errors import InputError
from dlasplit_workers.board import Failure


@dataclass(frozen=True)
class ScenarioSnapshot:
    """The contents of a scenario's study at one moment."""

    folder: ScenarioFolder
    scenario: Scenario

    members: Mapping[str, Member]
    """The study or bundle of each model at each of its batch sizes, by its `member_name`."""

    records: Sequence[RunRecord]
    ended: Ending | None = None

    @classmethod
    def of(cls, path: AnyPath) -> "ScenarioSnapshot":
        folder = ScenarioFolder(path)
        scenario = folder.read_scenario()
        # The runs are read first, so that every engine which they name is there afterwards.
        with open_joint_runs(folder) as store:
            records, ended = store.records(), store.read_state().ended
        members = {
            name: member_in(folder.of_model(name), model.name, is_bundle=model.is_bundle)
            for model in scenario.models
            for name in map(model.member_name, model.batches)
        }
        return cls(folder, scenario, members, records, ended)

    @cached_property
    def engines(self) -> Mapping[str, Sequence[Engine]]:
        """The engines that have been built, by their model's name."""
        engines: dict[str, list[Engine]] = {}
        for member in self.members.values():
            engines.setdefault(member.name, []).extend(member.engines())
        return engines

    def member_name(self, engine: Engine) -> str:
        """Return the key in `members` of the study or bundle that an engine belongs to."""
        return self.scenario.model(engine.model).member_name(engine.batch)

    @cached_property
    def all_runs(self) -> Sequence[Run]:
        known = {
            (one.model, one.batch, one.trial): one for own in self.engines.values() for one in own
        }
        return [
            Run(
                number=number,
                slots=tuple(
                    Slot(known[slot[:3]], slot.dla_core, slot.copies) for slot in record.slots
                ),
                outcome=record.outcome,
                rate_share=record.rate_share,
            )
            for number, record in enumerate(self.records)
        ]

    @cached_property
    def runs(self) -> Sequence[Run]:
        """The runs at the rates that were asked for."""
        return [run for run in self.all_runs if run.rate_share == 1]

    @cached_property
    def lowered_runs(self) -> Sequence[Run]:
        """The runs at lower rates that have been made since the last of those."""
        return self.all_runs[self.runs[-1].number + 1 :] if self.runs else ()

    @cached_property
    def best(self) -> Run | None:
        """The last run of the best deployment that keeps every limit."""
        ranking = ranked(self.scenario, self.runs)
        return ranking[0][1][-1] if ranking else None

    @cached_property
    def closest(self) -> Run | None:
        """Of the runs that miss a limit, the one that is least late."""
        late = [run for run in self.runs if 1 < lateness_of(self.scenario, run) < math.inf]
        return min(late, key=lambda run: lateness_of(self.scenario, run), default=None)

    @cached_property
    def baselines(self) -> Mapping[str, Run]:
        """The last run of each baseline that has been tried, by its name. It may have failed."""
        last = {key_of(run.slots): run for run in self.runs}
        wanted = baseline_deployments(self.scenario, self.engines)
        return {name: last[key] for name, slots in wanted.items() if (key := key_of(slots)) in last}

    @property
    def build_minutes(self) -> float:
        """The time that the builds of all models took."""
        studies = (one.study for one in self.members.values() if isinstance(one, SearchedModel))
        return sum(build_minutes(study.trials, study.settings) for study in studies)

    def summary(self) -> Summary:
        scenario, closest = self.scenario, None if self.best else self.closest
        best = deployment_of(scenario, self.best) if self.best else None
        baselines = {
            name: deployment_of(scenario, run)
            for name, run in self.baselines.items()
            if run.figures
        }
        named = {run.number: f"The baseline {name}: " for name, run in self.baselines.items()}
        failures = tuple(
            FailedTrial(
                trial=run.number,
                kind=failure.kind,
                message=named.get(run.number, "") + failure.message,
            )
            for run in self.all_runs
            if isinstance(failure := run.outcome, Failure)
        )
        advice = None
        if self.ended and not best:
            advice = advice_for(scenario, self.engines, closest, self.lowered_runs)
        return Summary(
            simulated=scenario.probe.identity.simulated,
            board=scenario.probe.identity,
            goal=scenario.goal,
            trials=Counts(
                complete=len(self.records) - len(failures),
                failed=len(failures),
                running=0,
                interrupted=0,
            ),
            build_minutes=self.build_minutes,
            best=None,
            baselines={},
            trade=None,
            closest=None,
            advice=advice,
            noise=None,
            failures=failures,
            ended=self.ended,
            waiting=StatusFile(self.folder.path).read().waiting
            if self.folder.is_running()
            else None,
            deployment=best,
            deployment_baselines=baselines,
            closest_deployment=deployment_of(scenario, closest) if closest else None,
            deployment_verdict=verdict_of(scenario, best, baselines.get("gpu")) if best else None,
            builds={name: member.builds for name, member in self.members.items()},
        )

    def check_has_best(self) -> Run:
        """Return the best run, or raise the error that says why there is none."""
        if not self.best:
            summary = self.summary()
            advice = summary.advice or "`dlasplit resume` goes on."
            raise NoPlanError(f"No deployment keeps every limit. {advice}", summary)
        return self.best

    def measured_run(self, number: int | None) -> Run:
        """Return the joint run that `--trial` names, or else the best. Raise if there is none."""
        if number is None:
            return self.check_has_best()
        measured = {run.number: run for run in self.all_runs if run.figures}
        if number not in measured:
            raise InputError(
                f"Joint run {number} has failed or does not exist. Give "
                f"--trial one of {list(measured)}, or leave it out for the best."
            )
        return measured[number]
