"""Reading and writing the Optuna study whose trials are a scenario's joint runs.

A joint run takes seconds, so it is stored only once it has finished, in one transaction.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.trial import TrialState

from dlasplit.study.scenario import SCENARIO_FORMAT, ScenarioFolder
from dlasplit.study.serialization import check_format, dump, load
from dlasplit.study.store import open_study
from dlasplit.study.trials import StudyState
from dlasplit_workers.board import Failure, JointRun

_RECORD = "dlasplit:joint_run"
_STATE = "dlasplit:notes"
_WHOLE_NUMBERS = IntDistribution(0, 2**31)


class StoredSlot(NamedTuple):
    """One engine of a deployment: a trial of a model's study, with its DLA core and its copies."""

    model: str
    batch: int
    trial: int
    dla_core: int | None
    copies: int


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """A deployment, and what came of running it."""

    format: int = SCENARIO_FORMAT
    slots: tuple[StoredSlot, ...]
    outcome: JointRun | Failure
    board: str = ""

    rate_share: float = 1
    """The share of the scenario's rates at which it ran. Below 1, it looked for rates that fit."""


class JointRunStore:
    """A typed view of that study. Its values are the costs of the runs, and are minimized."""

    def __init__(self, study: optuna.Study) -> None:
        self._study = study

    def records(self) -> list[RunRecord]:
        stored = [trial.user_attrs[_RECORD] for trial in self._study.get_trials(deepcopy=False)]
        for number, plain in enumerate(stored):
            check_format(plain["format"], f"Joint run {number}", SCENARIO_FORMAT)
        return [load(RunRecord, plain) for plain in stored]

    def add(self, record: RunRecord, value: float | None) -> None:
        """Add a finished run. `value` is its objective, or `None` if it failed."""
        params: dict[str, int] = {}
        for model, batch, trial, core, copies in record.slots:
            where = f"{model} on {'the GPU' if core is None else f'DLA core {core}'}"
            params |= {
                f"{where}: batch": batch,
                f"{where}: trial": trial,
                f"{where}: copies": copies,
            }
        distributions: dict[str, BaseDistribution] = dict.fromkeys(params, _WHOLE_NUMBERS)
        finished = optuna.create_trial(
            state=TrialState.FAIL if value is None else TrialState.COMPLETE,
            value=value,
            params=params,
            distributions=distributions,
            user_attrs={_RECORD: dump(record)},
        )
        self._study.add_trial(finished)

    def read_state(self) -> StudyState:
        return load(StudyState, self._study.user_attrs.get(_STATE, {}))

    def write_state(self, state: StudyState) -> None:
        self._study.set_user_attr(_STATE, dump(state))


@contextmanager
def open_joint_runs(folder: ScenarioFolder, *, create: bool = False) -> Iterator[JointRunStore]:
    """Open a scenario's joint runs for the length of a block."""
    with open_study(folder, create=create) as study:
        yield JointRunStore(study)
