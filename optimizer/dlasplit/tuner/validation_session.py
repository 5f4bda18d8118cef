"""Validating one engine of a study that is not running, as `dlasplit validate` does.

A study keeps the results of one set and one metric, since only those can be compared. Any other
result is given to the caller alone.
"""

import logging
import time
from collections.abc import Collection
from dataclasses import replace

from dlasplit.long_steps import long_steps_reported
from dlasplit.pool.losses import BoardLosses
from dlasplit.pool.pool import GivenBoards, open_pool
from dlasplit.pool.scheduler import Scheduler
from dlasplit.results import NoPlanError, Result, Validation
from dlasplit.selection.accuracy_notes import validation_sentence
from dlasplit.selection.result import result_of
from dlasplit.selection.snapshot import Snapshot
from dlasplit.setup.identify import raise_if_unreachable
from dlasplit.setup.preflight import check_can_validate
from dlasplit.setup.prepare import SearchContext
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import BoardSettings, Settings, ValidationPaths
from dlasplit.study.state import StateKeeper
from dlasplit.study.status import StatusFile, logged_to
from dlasplit.study.store import open_store
from dlasplit.study.trials import StudyState
from dlasplit.tuner.session import checked_variants, forget_other_sets, open_set_for
from dlasplit.tuner.validator import Validator
from dlasplit_spaces.errors import InputError

_log = logging.getLogger(__name__)


def validate_trial(
    folder: StudyFolder,
    paths: ValidationPaths | None,
    metric: str | None,
    number: int | None,
    boards: BoardSettings,
    own_board: GivenBoards,
    status: StatusFile | None = None,
) -> Result:
    """Run one engine of a study on a validation set, by default the best on the study's own set.

    Raises `NoPlanError` if the engine breaks the study's limit on the metric there.
    """
    with folder.locked(), logged_to(folder.path), long_steps_reported("Validating"):
        study = Snapshot.of(folder)
        stored, space = study.settings, study.space
        paths, metric = paths or _own_paths(stored, metric), metric or stored.goal.metric
        trial = study.measured_trial(number)
        settings = replace(stored, board_settings=boards)
        raise_if_unreachable(boards, own_board)
        variants = checked_variants(folder, settings, space)
        status, identity = status or StatusFile(folder.path), settings.probe.identity
        with (
            open_set_for(folder, settings, space, paths, metric) as validation_set,
            open_store(folder, space) as store,
            open_pool(boards, own_board, variants[0].workload, status, identity) as (pool, probe),
        ):
            check_can_validate(probe, space.graph)
            # The time that this takes does not count against the search's budget.
            began = time.monotonic()
            keeper = StateKeeper(store, idle_s=lambda: time.monotonic() - began)
            scheduler = Scheduler(pool, BoardLosses(folder.path, keeper))
            context = SearchContext(settings, variants, pool, status)
            results = Validator(folder, context, keeper, scheduler).measure([trial], validation_set)
            found, kept = results[trial.number], keeper.state.validations
            if _is_the_studys(found, paths, stored, kept.values()):
                goal = replace(stored.goal, metric=found.metric)
                folder.write_settings(replace(stored, validation=paths, goal=goal))
                keeper.update(validations={**forget_other_sets(kept, found.set_sha256), **results})
            else:
                _log.info(
                    "The study does not keep this result, since it has another set or metric."
                )

        most = stored.goal.max_metric_drop
        if most is not None and found.metric == stored.goal.metric and found.drop > most:
            raise NoPlanError(
                f"Trial {trial.number} breaks the limit of {most:g} on the metric. "
                f"{validation_sentence(found)} `dlasplit resume` looks for a plan that keeps it.",
                Snapshot.of(folder).summary(),
            )
        return result_of(trial.with_state(StudyState(validations=results)), settings)


def _own_paths(settings: Settings, metric: str | None) -> ValidationPaths:
    """Return the paths of the study's set. Its labels are those of the study's metric alone."""
    if not (paths := settings.validation):
        raise InputError("This study has no validation set. Name one with --validate.")
    return paths if metric in (None, settings.goal.metric) else replace(paths, labels=None)


def _is_the_studys(
    found: Validation, paths: ValidationPaths, settings: Settings, kept: Collection[Validation]
) -> bool:
    """Tell whether a result is of the study's metric and set, or is the first that it has.

    The set may have moved, or have changed in its place.
    """
    is_same_set = paths == settings.validation or all(
        other.set_sha256 == found.set_sha256 for other in kept
    )
    return is_same_set and settings.goal.metric in (None, found.metric)
