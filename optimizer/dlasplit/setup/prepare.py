"""From what the user gives to a model on its boards, with a space to search."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dlasplit.disk import write_whole
from dlasplit.goal import DEFAULT_MAX_DRIFT, Goal
from dlasplit.options import SearchOptions
from dlasplit.pool.opening import open_pool
from dlasplit.pool.pool import BoardPool
from dlasplit.selection.snapshot import Snapshot
from dlasplit.setup.identify import TensorRTVersion
from dlasplit.setup.preflight import check_reachable, log_preflight
from dlasplit.setup.spaces import build_spaces, with_sensitivities
from dlasplit.setup.variants import CalibratedVariant, prepare_background_model, prepare_variants
from dlasplit.setup.warm_start import best_trials_of, warm_start_trials
from dlasplit.study.accuracy import SAMPLES_FILE, AccuracyChecker
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import Settings
from dlasplit.study.status import StatusFile
from dlasplit_spaces.calibration.cache import format_cache
from dlasplit_spaces.calibration.sources import float_tensors
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError, RunError
from dlasplit_spaces.plan import Plan
from dlasplit_spaces.runtimes import check_takes_model
from dlasplit_spaces.samples.paths import holds_samples
from dlasplit_spaces.space.file import load_definition
from dlasplit_spaces.space.options import io_support, with_options
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_workers.board import CALIBRATION_FILE, Workload

_log = logging.getLogger(__name__)


class SearchContext(NamedTuple):
    """A model on its boards."""

    workloads: Sequence[Workload]
    """One for each of the space's forms."""

    pool: BoardPool
    space: SearchSpace
    settings: Settings

    def workload_of(self, plan: Plan) -> Workload:
        return self.workloads[self.space.variant_of(plan).number]


@contextmanager
def prepare_search(
    options: SearchOptions, folder: StudyFolder, live: StatusFile | None = None
) -> Iterator[SearchContext]:
    """Every file of the user's is checked before a board is opened, since that is slow."""
    definition = load_definition(
        options.space if isinstance(options.space, str) else Path(options.space)
    )
    io_support(definition.build, options.runtime)
    given = [options.calib] if isinstance(options.calib, str | os.PathLike) else options.calib
    paths = [Path(path).expanduser() for path in given or ()]
    goal = _with_drift_limit(options.goal, has_samples=any(map(holds_samples, paths)))
    if options.fps and not goal.max_latency_ms:
        goal = replace(goal, max_latency_ms=1000 / options.fps)
    earlier = Snapshot.of(StudyFolder(options.start_from)) if options.start_from else None
    tensorrt = TensorRTVersion(options.board_settings, options.own_board, live)
    with tensorrt.between_timings():
        other = Path(options.beside).expanduser() if options.beside else None
        beside = prepare_background_model(other, folder, tensorrt.get) if other else None
        model, shapes = Path(options.model).expanduser(), options.shapes or {}
        variants = prepare_variants(model, shapes, definition, paths, folder, tensorrt.get)
    workload, unseen = _workload(options, variants[0]), variants[0].calibration.unseen
    check_takes_model(options.runtime, workload.graph)
    leaders = best_trials_of(earlier, workload.graph) if earlier else []
    _log.debug("Probing the boards")
    with open_pool(options.board_settings, options.own_board, workload, live) as (pool, probe):
        tensorrt.check(probe.identity)
        surveyed = build_spaces(variants, workload, probe, pool, definition)
        space = with_options(surveyed[0].space, definition.build, probe.offers, options.runtime)
        space = space.with_variants([one.space for one in surveyed[1:]])
        settings = Settings(
            model_name=model.name,
            model_sha256=workload.model_sha256,
            goal=goal,
            where=options.board_settings,
            budget=options.budget,
            strategy=options.sampler_settings,
            timing_only=workload.timing_only,
            probe=probe,
            scales=workload.scales,
            samples=tuple(sample.name for sample in unseen.filled()) if unseen else (),
            insists_on_accuracy=bool(options.goal.max_drift or options.goal.metric),
            images=definition.images.model_dump(mode="json") if definition.images else None,
            starts=warm_start_trials(earlier, leaders, space) if earlier else (),
            rewritten=tuple(one.record for one in surveyed[1:]),
            runtime=options.runtime,
            beside=beside,
            fps=options.fps,
        )
        _check_load(settings, folder, pool)
        AccuracyChecker(folder.path, settings, workload.graph).check()
        check_reachable(settings, space)
        log_preflight(settings, space)
        if workload.scales:
            cache = format_cache(workload.scales, probe.identity.tensorrt)
            write_whole(folder.path / CALIBRATION_FILE, cache)
        workloads = [one.workload for one in surveyed]
        if workload.samples and options.sampler == "guided":
            space = with_sensitivities(space, workloads)
        yield SearchContext(workloads, pool, space, settings)


def _workload(options: SearchOptions, variant: CalibratedVariant) -> Workload:
    """Where every tensor gets a scale, none needs a placeholder."""
    (model, graph, *_), calibration = variant
    floats = set(float_tensors(graph))
    return Workload(
        graph=graph,
        model=model.absolute(),
        model_sha256=sha256(model),
        scales=calibration.scales,
        timing_only=options.timing_only and not floats <= calibration.scales.keys(),
        dla_core=options.board_settings.dla_core,
        build_timeout_s=options.board_settings.build_timeout_s,
        max_build_s=options.board_settings.max_build_s,
        samples=model.with_name(SAMPLES_FILE).absolute() if calibration.unseen else None,
    )


def _check_load(settings: Settings, folder: StudyFolder, pool: BoardPool) -> None:
    if settings.has_load and not settings.probe.runs_loads:
        raise InputError(
            f"{settings.probe.identity} cannot run an engine under a load. "
            "Leave --beside and --fps out, or have the board answer a job's `load`."
        )
    if settings.beside:
        try:
            pool.probe(folder.beside_workload(settings))
        except RunError as error:
            raise type(error)(f"For --beside: {error}") from error


def _with_drift_limit(goal: Goal, *, has_samples: bool) -> Goal:
    if has_samples:
        return replace(goal, max_drift=goal.max_drift or DEFAULT_MAX_DRIFT)
    if goal.max_drift or goal.metric:
        raise InputError(
            "A limit on accuracy needs samples to measure it on. "
            "Give --calib a folder of images, or .npy or .npz files."
        )
    return goal
