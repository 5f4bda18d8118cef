"""Creating a study or opening one, and handing it to the tuner."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from dlasplit.goal import warn_of_percentages
from dlasplit.long_steps import long_steps_reported
from dlasplit.options import SearchOptions
from dlasplit.pool.pool import GivenBoards, open_pool
from dlasplit.results import Summary, Validation
from dlasplit.setup.prepare import SearchContext, prepare_search
from dlasplit.study.accuracy import AccuracyChecker
from dlasplit.study.folder import StudyFolder
from dlasplit.study.model_files import check_model_file
from dlasplit.study.server import new_server
from dlasplit.study.settings import Baselines, BoardSettings, Budget, Settings, ValidationPaths
from dlasplit.study.status import StatusFile, logged_to
from dlasplit.study.store import StudyStore, check_server, open_store
from dlasplit.study.validation_set import ValidationSet, open_validation_set
from dlasplit.study.variant import Variant, load_variants
from dlasplit.tuner.loop import Tuner
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.space.definition import ImageSection
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_workers.sources import HeldBoards

_log = logging.getLogger(__name__)

_LONGEST_PARAMETER = 512


def create_study(folder: StudyFolder, options: SearchOptions) -> Summary:
    """Create a study in an empty folder, and run it."""
    with (
        long_steps_reported("Searching"),
        new_tuner(folder, options, StatusFile(folder.path)) as tuner,
    ):
        return tuner.run()


@contextmanager
def new_tuner(
    folder: StudyFolder, options: SearchOptions, status: StatusFile, held: HeldBoards | None = None
) -> Iterator[Tuner]:
    """Create a study in an empty folder, and keep it and its boards open for a block."""
    server = new_server(options.storage, folder.path.absolute().name) if options.storage else None
    with folder.creating(), logged_to(folder.path):
        warn_of_percentages(vars(options.goal))
        if server:
            check_server(server)
            folder.write_storage(server)
        with prepare_search(options, folder, status, held) as context:
            if server:
                _check_parameter_names(context.space)
            with open_store(folder, context.space, create=True) as store:
                folder.write_space(context.space)
                folder.write_settings(context.settings)
                yield Tuner(folder, store, context)


def resume_study(
    folder: StudyFolder,
    boards: BoardSettings,
    budget: Budget,
    own_board: GivenBoards,
    baselines: Baselines | None = None,
) -> Summary:
    """Go on with a study on these boards.

    If `budget` sets any limit, it replaces the study's budget, and its time counts from now.
    """
    with (
        long_steps_reported("Opening the study and its boards"),
        reopened_tuner(folder, boards, budget, own_board, baselines) as tuner,
    ):
        return tuner.run()


@contextmanager
def reopened_tuner(
    folder: StudyFolder,
    boards: BoardSettings,
    budget: Budget,
    own_board: GivenBoards,
    baselines: Baselines | None = None,
    status: StatusFile | None = None,
) -> Iterator[Tuner]:
    """Keep a study and its boards open for a block. The arguments are those of `resume_study`."""
    with (
        folder.locked(),
        logged_to(folder.path),
        open_store(folder, space := folder.read_space()) as store,
    ):
        settings = _with_budget(
            replace(folder.read_settings(), board_settings=boards), store, budget
        )
        settings = _with_baselines(settings, store, baselines)
        variants = checked_variants(folder, settings, space)
        if settings.beside:
            beside = folder.beside_workload(settings)
            check_model_file(beside.model, beside.model_sha256)
        AccuracyChecker(folder.path, settings, space.graph).check()
        status, identity = status or StatusFile(folder.path), settings.probe.identity
        paths, metric = settings.validation, settings.goal.metric
        with (
            open_set_for(folder, settings, space, paths, metric)
            if paths
            else nullcontext() as found,
            open_pool(boards, own_board, variants[0].workload, status, identity) as (pool, _),
        ):
            folder.write_settings(settings)
            if found:
                state = store.read_state()
                kept = forget_other_sets(state.validations, found.evaluation.set_sha256)
                store.write_state(replace(state, validations=kept))
            yield Tuner(folder, store, SearchContext(settings, variants, pool, status, found))


def update_settings(
    folder: StudyFolder,
    budget: Budget,
    build_timeout_s: float | None = None,
    baselines: Baselines | None = None,
    **changes: Any,
) -> None:
    """Store a new budget, `baselines` and changes to the `BoardSettings`, and run nothing.

    The service does this once for each request to resume, so that a restart needs no arguments.
    """
    with folder.locked():
        settings = folder.read_settings()
        boards = replace(settings.board_settings, **changes).with_build_timeout(build_timeout_s)
        with open_store(folder, folder.read_space()) as store:
            settings = _with_budget(replace(settings, board_settings=boards), store, budget)
            folder.write_settings(_with_baselines(settings, store, baselines))


def _with_budget(settings: Settings, store: StudyStore, budget: Budget) -> Settings:
    """Return the settings with a new budget, whose time is added to the time already spent."""
    if budget.trials and budget.trials < (existing := store.count_trials()):
        _log.warning(
            "--trials is the study's total, and it has %d already. For %d more, give %d.",
            existing,
            budget.trials,
            existing + budget.trials,
        )
        budget = replace(budget, trials=existing)
    if budget == Budget():
        return settings
    return replace(settings, budget=budget.after(store.read_state().spent_s))


def _with_baselines(settings: Settings, store: StudyStore, baselines: Baselines | None) -> Settings:
    """Return the settings with another choice of baselines, if one is given."""
    budget = settings.budget
    if baselines == "all" and settings.baselines != "all":
        has_trials = not budget.trials or store.count_trials() < budget.trials
        has_time = not budget.time_s or store.read_state().spent_s < budget.time_s
        if not (has_trials and has_time):
            _log.warning(
                "The budget is used up. To build a skipped baseline, give more --trials or --time."
            )
    return replace(settings, baselines=baselines or settings.baselines)


def _check_parameter_names(space: SearchSpace) -> None:
    names = [name for variant in space.variants for name in variant.parameters]
    if max(map(len, names), default=0) > _LONGEST_PARAMETER:
        raise InputError(
            f"PostgreSQL takes node names of up to {_LONGEST_PARAMETER} characters. "
            "Shorten this model's, or leave --storage out."
        )


def open_set_for(
    folder: StudyFolder,
    settings: Settings,
    space: SearchSpace,
    paths: ValidationPaths,
    metric: str | None,
) -> AbstractContextManager[ValidationSet]:
    """Open a validation set with a study's model and preprocessing."""
    how = ImageSection.model_validate(settings.images) if settings.images else None
    return open_validation_set(paths, metric, folder.model, space.graph, how)


def forget_other_sets(results: Mapping[int, Validation], set_sha256: str) -> dict[int, Validation]:
    """Return the results that are of the set with this hash, and warn if there are others."""
    kept = {number: found for number, found in results.items() if found.set_sha256 == set_sha256}
    if len(kept) < len(results):
        _log.warning("The validation set has changed, so the results on it no longer count.")
    return kept


def checked_variants(folder: StudyFolder, settings: Settings, space: SearchSpace) -> list[Variant]:
    """Return a study's model variants, or raise `InputError` if the file of one has changed."""
    variants = load_variants(folder, settings, space)
    for variant in variants:
        check_model_file(variant.workload.model, variant.workload.model_sha256)
    return variants
