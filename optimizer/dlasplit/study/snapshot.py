"""A study as it stands, read without disturbing its driver."""

from dataclasses import dataclass, replace

from dlasplit.goal import Goal
from dlasplit.results import Ending, Summary
from dlasplit.study.database import open_study
from dlasplit.study.folder import StudyFolder
from dlasplit.study.history import Attempt, History, read_notes
from dlasplit.study.settings import Settings
from dlasplit.study.summary import summarize
from dlasplit_spaces.space.records import SearchSpace


@dataclass(frozen=True)
class Snapshot:
    folder: StudyFolder
    settings: Settings
    space: SearchSpace
    attempts: list[Attempt]
    ended: Ending | None
    driven: bool

    @classmethod
    def of(cls, folder: StudyFolder) -> "Snapshot":
        settings, space = folder.read_settings(), folder.read_space()
        driven = folder.is_driven()
        with open_study(folder.database) as study:
            ended = read_notes(study).ended
            return cls(folder, settings, space, History(space).read(study), ended, driven)

    def summary(self, goal: Goal | None = None) -> Summary:
        settings = replace(self.settings, goal=goal or self.settings.goal)
        return summarize(settings, self.space, self.attempts, ended=self.ended, driven=self.driven)
