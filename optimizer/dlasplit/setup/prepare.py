"""Turning a search's options into prepared models, open boards and a search space."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dlasplit.disk import AnyPath, as_paths, write_whole
from dlasplit.goal import DEFAULT_MAX_DRIFT, Goal
from dlasplit.options import SearchOptions
from dlasplit.plans.bundles import is_bundle
from dlasplit.plans.fitting import definition_for, initial_trial_of
from dlasplit.plans.reading import read_plan
from dlasplit.plans.records import GivenPlan
from dlasplit.pool.pool import BoardPool, GivenBoards, open_pool
from dlasplit.selection.snapshot import Snapshot
from dlasplit.setup.cut_request import cut_request
from dlasplit.setup.cutting import cut_variants
from dlasplit.setup.identify import LazyTensorRTProbe
from dlasplit.setup.models import CalibratedModel, calibrate_models, prepare_background_model
from dlasplit.setup.preflight import check_can_validate, check_reachable, log_preflight
from dlasplit.setup.spaces import probe_variants, with_sensitivities
from dlasplit.setup.warm_start import best_trials_of, earlier_trials_for, warm_start_trials
from dlasplit.study.accuracy import SAMPLES_FILE, AccuracyChecker
from dlasplit.study.earlier_trials import write_earlier_trials
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import InitialTrial, Settings, ValidationPaths
from dlasplit.study.status import StatusFile
from dlasplit.study.validation_set import ValidationSet, open_validation_set
from dlasplit.study.variant import Variant, load_variants, variant_of
from dlasplit_spaces.accuracy.tail import body_of, tail_of
from dlasplit_spaces.calibration.scales import unified
from dlasplit_spaces.calibration.sources import float_tensors
from dlasplit_spaces.calibration_cache import format_cache
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError, RunError
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.plan import Plan
from dlasplit_spaces.runtimes import check_takes_model
from dlasplit_spaces.samples.paths import holds_samples
from dlasplit_spaces.space.file import load_definition
from dlasplit_spaces.space.options import io_support, with_options
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_workers.board import CALIBRATION_FILE, Workload
from dlasplit_workers.sources import HeldBoards

_log = logging.getLogger(__name__)


class SearchContext(NamedTuple):
    """All that the tuner needs to run a search: its settings, its models and its open boards."""

    settings: Settings
    variants: Sequence[Variant]
    pool: BoardPool
    status: StatusFile
    validation_set: ValidationSet | None = None

    @property
    def space(self) -> SearchSpace:
        """The original model's search space, which contains that of each other variant."""
        return self.variants[0].space

    def variant_of(self, plan: Plan) -> Variant:
        return variant_of(self.variants, plan)

    def workload_of(self, plan: Plan) -> Workload:
        return self.variant_of(plan).workload


@contextmanager
def prepare_search(
    options: SearchOptions,
    folder: StudyFolder,
    status: StatusFile | None = None,
    held: HeldBoards | None = None,
) -> Iterator[SearchContext]:
    """Prepare a new search in `folder`, and keep its boards open for the length of a block."""
    with ExitStack() as stack:
        yield _prepared(options, folder, status or StatusFile(), held or options.own_board, stack)


def _prepared(
    options: SearchOptions,
    folder: StudyFolder,
    status: StatusFile,
    own_board: GivenBoards,
    stack: ExitStack,
) -> SearchContext:
    """Check the user's files and then open the boards, which is slow. `stack` closes them."""
    boards = options.board_settings
    definition = load_definition(
        options.space if isinstance(options.space, str) else Path(options.space)
    )
    io_support(definition.build, options.runtime)  # raises if the two contradict each other
    calib = as_paths(options.calib)
    goal = with_implied_limits(options, has_samples=any(map(holds_samples, calib)))
    start = _start_of(options.start_from) if options.start_from else None
    if isinstance(start, GivenPlan):
        definition = definition_for(start, definition)
    if start and _is_dla_only(start):
        goal = replace(goal, max_gpu_layers=0)
    runtime = options.runtime or ("python" if goal.is_dla_only else None)
    request = cut_request(goal, definition, runtime)

    tensorrt = LazyTensorRTProbe(boards, own_board, status)
    paths = ValidationPaths.of(options.validate, options.labels) if options.validate else None
    validation_set = None
    with tensorrt.between_timings():
        other = Path(options.beside).expanduser() if options.beside else None
        background = prepare_background_model(other, folder, tensorrt.get) if other else None
        path = Path(options.model).expanduser()
        _log.debug("Preparing %s", path.name)
        graph = prepare(path, folder.model, options.shapes, tensorrt.get)
        if paths:
            opened = open_validation_set(paths, goal.metric, folder.model, graph, definition.images)
            validation_set = stack.enter_context(opened)
            goal = replace(goal, metric=validation_set.evaluation.metric)
        models = calibrate_models(path, graph, definition, calib, folder, request)
    workload, samples = _first_workload(options, folder, models.own), models.own.calibration.unseen
    check_takes_model(options.runtime, workload.graph)
    leaders = best_trials_of(start, workload.graph) if isinstance(start, Snapshot) else []

    _log.debug("Probing the boards")
    pool, probe = stack.enter_context(open_pool(boards, own_board, workload, status))
    tensorrt.check(probe.identity)
    own, *rewritten = probe_variants(
        [models.own, *models.rewritten], workload, probe, pool, definition
    )
    cut = cut_variants(models.to_cut, own, pool, definition, request)
    rewritten += cut.variants
    space = with_options(own.space, definition.build, probe.offers, runtime)
    space = space.with_variants([variant.space for variant in rewritten])
    initial_trials: tuple[InitialTrial, ...] = ()
    if isinstance(start, Snapshot):
        initial_trials = warm_start_trials(start, leaders, space)
        write_earlier_trials(folder, earlier_trials_for(start, space, probe))
    elif start:
        initial_trials = (initial_trial_of(start, space, is_exact=False, typing=probe.typing),)
    settings = Settings(
        model_name=path.name,
        model_sha256=workload.model_sha256,
        goal=goal,
        board_settings=boards,
        budget=options.budget,
        sampler_settings=options.sampler_settings,
        timing_only=workload.timing_only,
        probe=probe,
        scales=workload.scales,
        samples=tuple(sample.name for sample in samples.filled()) if samples else (),
        body_outputs=body_of(graph).outputs if samples and tail_of(graph) else (),
        validation=paths,
        has_explicit_accuracy_limit=_needs_samples(options),
        images=definition.images.model_dump(mode="json") if definition.images else None,
        initial_trials=initial_trials,
        rewritten=tuple(variant.stored() for variant in rewritten),
        baselines=options.baselines,
        runtime=options.runtime,
        beside=background,
        fps=options.fps,
    )
    variants = load_variants(folder, settings, space)

    _check_load(settings, folder, pool)
    if paths:
        check_can_validate(probe, graph)
    AccuracyChecker(folder.path, settings, workload.graph).check()
    check_reachable(settings, space, cut.obstacle)
    log_preflight(settings, variants)
    if workload.scales:
        cache = format_cache(unified(graph, workload.scales), probe.identity.tensorrt)
        write_whole(folder.path / CALIBRATION_FILE, cache)
    if workload.samples and options.sampler == "guided":
        variants = load_variants(folder, settings, with_sensitivities(variants))
    return SearchContext(settings, variants, pool, status, validation_set)


def _start_of(path: AnyPath) -> Snapshot | GivenPlan:
    """Read what `--start-from` names, which is a study or else a plan."""
    folder = StudyFolder(path)
    is_plan = str(path) == "-" or folder.path.is_file() or is_bundle(folder.path)
    if not is_plan and not folder.path.exists():
        raise InputError(f"There is no study or plan at {path}. Check --start-from.")
    return read_plan(path) if is_plan else Snapshot.of(folder)


def _first_workload(options: SearchOptions, folder: StudyFolder, own: CalibratedModel) -> Workload:
    """Describe the user's model for the first probe, before the study has its settings."""
    source, calibration = own
    # `--timing-only` has no effect where every tensor has a real scale.
    needs_placeholders = not set(float_tensors(body_of(source.graph))) <= calibration.scales.keys()
    return folder.workload(
        source.model,
        sha256(source.model),
        source.graph,
        options.board_settings,
        scales=calibration.scales,
        timing_only=options.timing_only and needs_placeholders,
        samples=SAMPLES_FILE if calibration.unseen else None,
    )


def _check_load(settings: Settings, folder: StudyFolder, pool: BoardPool) -> None:
    """Refuse --beside and --fps if the boards cannot run that load."""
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


def _is_dla_only(start: Snapshot | GivenPlan) -> bool:
    if isinstance(start, GivenPlan):
        return bool(start.options.get("dla_only"))
    return start.settings.goal.is_dla_only


def _needs_samples(options: SearchOptions) -> bool:
    """Tell whether the user has set a limit that is checked on the calibration's samples."""
    goal = options.goal
    return goal.max_drift not in (None, math.inf) or bool(goal.metric and not options.validate)


def with_implied_limits(options: SearchOptions, *, has_samples: bool) -> Goal:
    """Return the goal with the default limit on drift, and those that --fps and --dla-only set."""
    goal = options.goal
    if goal.max_drift == math.inf:
        goal = replace(goal, max_drift=None)
    elif has_samples and goal.max_drift is None and goal.max_metric_drop is None:
        goal = replace(goal, max_drift=DEFAULT_MAX_DRIFT)
    if not has_samples and _needs_samples(options):
        raise InputError(
            "A limit on accuracy needs samples to measure it on. "
            "Give --calib a folder of images, or .npy or .npz files."
        )
    if options.is_dla_only:
        goal = replace(goal, max_gpu_layers=0)
    if options.fps and not goal.max_latency_ms:
        goal = replace(goal, max_latency_ms=1000 / options.fps)
    return goal
