"""A study as it stands, read without disturbing its driver."""

from dataclasses import dataclass, replace

from dlasplit.goal import Goal
from dlasplit.results import Ending, Summary
from dlasplit.selection.default_share import resolve_defaults
from dlasplit.selection.summary import summarize
from dlasplit.selection.under_load import closest_under_load, rank_under_load
from dlasplit.study.database import open_study
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import Settings
from dlasplit.study.status import StatusFile
from dlasplit.study.trials import TrialReader, TrialView, read_state
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.plan import Plan
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_workers.board import Workload


@dataclass(frozen=True)
class Snapshot:
    folder: StudyFolder
    settings: Settings
    space: SearchSpace
    trials: list[TrialView]
    ended: Ending | None
    driven: bool

    @classmethod
    def of(cls, folder: StudyFolder) -> "Snapshot":
        settings, space = folder.read_settings(), folder.read_space()
        driven = folder.is_driven()
        with open_study(folder) as study:
            ended = read_state(study).ended
            return cls(folder, settings, space, TrialReader(space).read(study), ended, driven)

    def summary(self, goal: Goal | None = None) -> Summary:
        settings = replace(self.settings, goal=self._as_safe(goal) if goal else self.settings.goal)
        found = summarize(settings, self.space, self.trials, ended=self.ended, driven=self.driven)
        return replace(
            found, waiting=StatusFile(self.folder.path).read().waiting if self.driven else None
        )

    def leaders(self) -> list[TrialView]:
        """The plans that keep the limits, best first. Failing any, the one that comes closest."""
        goal = resolve_defaults(self.settings.goal, self.space, self.trials)
        closest = closest_under_load(self.trials, goal)
        return rank_under_load(self.trials, goal) or ([closest] if closest else [])

    def workload_of(self, plan: Plan) -> Workload:
        return self.folder.workload(self.settings, self.space.variant_of(plan))

    def best_or_closest(self) -> TrialView | None:
        return next(iter(self.leaders()), None)

    def _as_safe(self, goal: Goal) -> Goal:
        """Another goal keeps the study's limits on accuracy, unless it sets its own."""
        own = self.settings.goal
        if goal.max_drift and not self.settings.samples:
            raise InputError("This study had no samples, so no drift is known. Search with some.")
        if goal.metric not in (None, own.metric):
            raise InputError(f"This study did not measure {goal.metric}. Search again with it.")
        kept = goal if goal.metric else own
        return replace(
            goal,
            max_drift=goal.max_drift or own.max_drift,
            metric=kept.metric,
            max_metric_drop=kept.max_metric_drop,
        )
