"""The functions that create, resume, validate, read and export a study.

Each reports its progress through the logger `dlasplit`. They raise `InputError` for what the caller
gave, and `RunError` for what went wrong later. Their heavy imports are inside them, so that `import
dlasplit` and `dlasplit --help` are quick.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dlasplit.disk import AnyPath, disk_errors
from dlasplit.goal import Goal, check_metric, metric_name
from dlasplit.names import baselines_name, runtime_name
from dlasplit.options import LABELS_NEED_SET, SearchOptions
from dlasplit.results import Deployment, Result, Summary
from dlasplit.study.settings import (
    Baselines,
    BoardSettings,
    Budget,
    SamplerName,
    ValidationPaths,
    check_baselines,
)
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.runtimes import Runtime, check_runtime
from dlasplit_workers.board import Arrangement, Board
from dlasplit_workers.specs import LOCAL, spec_or_object


def search(
    model: AnyPath,
    study: AnyPath,
    *,
    board: str | Board = LOCAL,
    boards: int | None = None,
    cluster: str | None = None,
    module: str | None = None,
    dla_core: int = 0,
    build_timeout_s: float | None = None,
    plugins: AnyPath | Sequence[AnyPath] | None = None,
    storage: str | None = None,
    space: AnyPath = "default",
    shapes: Mapping[str, Sequence[int]] | None = None,
    calib: AnyPath | Sequence[AnyPath] | None = None,
    validate: AnyPath | Sequence[AnyPath] | None = None,
    labels: AnyPath | None = None,
    timing_only: bool = False,
    runtime: Runtime | None = None,
    dla_only: bool = False,
    goal: Goal | None = None,
    beside: AnyPath | None = None,
    fps: float | None = None,
    arrangement: Arrangement | None = None,
    trials: int | None = None,
    time_s: float | None = None,
    baselines: Baselines = "all",
    sampler: SamplerName = "guided",
    seed: int = 0,
    front: bool = False,
    start_from: AnyPath | None = None,
) -> Summary:
    """Search the placements of an ONNX `model`, keeping all that is learned in the folder `study`.

    The arguments are the flags of `dlasplit search`, with `runtime` for `--for` and `plugins` for
    `--plugin`. `board` may also be a board object, which then runs alone, in this process, and is
    the caller's to close. With neither `trials` nor `time_s`, the budget is 40 trials.
    `build_timeout_s` limits each whole build. Without it, a build is stopped once it has shown no
    progress for 30 minutes.

    If `model` is a scenario's YAML file, or the goal is throughput or energy, the search is for a
    deployment, which the summary has under that name. `trials` is then the builds of each model.

    Raises `NoPlanError` if no plan keeps the goal's limits.
    """
    # The signature spells the fields of `SearchOptions` out for editors and type checkers.
    return run_search(study, SearchOptions.from_arguments(locals()))


def run_search(study: AnyPath, options: SearchOptions) -> Summary:
    """Do as `search` does, for callers that already hold the options as one object."""
    from dlasplit.study.folder import StudyFolder
    from dlasplit.tuner.session import create_study

    folder = StudyFolder(study)
    with disk_errors(folder.path, then=folder.next_step):
        if options.is_for_deployment:
            from dlasplit.deployment.session import create_scenario_study

            return create_scenario_study(folder.path, options)
        return create_study(folder, options)


def resume(
    study: AnyPath,
    *,
    trials: int | None = None,
    time_s: float | None = None,
    board: str | Board | None = None,
    boards: int | None = None,
    cluster: str | None = None,
    build_timeout_s: float | None = None,
    baselines: Baselines | None = None,
) -> Summary:
    """Continue a study, building its unfinished trials first.

    `trials` is the study's new total, and `time_s` counts from now. Either replaces the whole
    earlier budget. Naming `board` or `cluster` replaces the earlier `boards` and `cluster`.
    The boards must have the identity of those that the study began on. `baselines="all"` builds
    any baselines that were skipped, as far as the budget allows.
    """
    from dlasplit.study.folder import StudyFolder
    from dlasplit.study.scenario import ScenarioFolder, settings_in
    from dlasplit.tuner.session import resume_study

    baselines = baselines and baselines_name(baselines)
    check_baselines(baselines)
    folder = StudyFolder(study)
    with disk_errors(folder.path, then=folder.next_step):
        stored = settings_in(study).board_settings
        board_settings, own_board = other_boards(stored, board, boards, cluster)
        board_settings = board_settings.with_build_timeout(build_timeout_s)
        budget = Budget(trials=trials, time_s=time_s)
        if folder.holds_scenario():
            from dlasplit.deployment.session import resume_scenario_study

            return resume_scenario_study(
                ScenarioFolder(study), board_settings, budget, own_board, baselines
            )
        return resume_study(folder, board_settings, budget, own_board, baselines)


def validate(
    study: AnyPath,
    validate: AnyPath | Sequence[AnyPath] | None = None,
    *,
    labels: AnyPath | None = None,
    metric: str | None = None,
    trial: int | None = None,
    board: str | Board | None = None,
    cluster: str | None = None,
) -> Result:
    """Run the best engine, or that of `trial`, on a whole set, and measure a metric there.

    The set and the metric are by default the study's own. The answer's `validation` holds the
    scores. The study keeps them for its summary and its bundles, unless it has another set or
    metric. `board` and `cluster` are as for `resume`, but hold for this call alone.

    Raises `NoPlanError` if the engine breaks the study's limit on the metric.
    """
    from dlasplit.study.folder import StudyFolder
    from dlasplit.tuner.validation_session import validate_trial

    check_metric(metric := metric and metric_name(metric))
    if labels and not validate:
        raise InputError(LABELS_NEED_SET)
    folder, paths = StudyFolder(study), ValidationPaths.of(validate, labels) if validate else None
    with disk_errors(folder.path, then=lambda: "validate again"):
        boards = other_boards(folder.read_settings().board_settings, board, None, cluster)
        return validate_trial(folder, paths, metric, trial, *boards)


def other_boards(
    stored: BoardSettings, board: str | Board | None, boards: int | None, cluster: str | None
) -> tuple[BoardSettings, Board | None]:
    """Return a study's boards with those that the caller names instead, and any board object."""
    own_board = None
    if board is not None:
        spec, own_board = spec_or_object(board, boards, cluster)
        stored = replace(stored, board=spec)
    if board is not None or cluster is not None:
        stored = replace(stored, boards=None, cluster=cluster)
    return replace(stored, boards=stored.boards if boards is None else boards), own_board


def status(study: AnyPath) -> Summary:
    """Return what a study has found so far. The study may be running."""
    from dlasplit.selection.snapshot import Snapshot
    from dlasplit.study.folder import StudyFolder

    folder = StudyFolder(study)
    with disk_errors(folder.path, then=lambda: "try again"):
        if folder.holds_scenario():
            from dlasplit.deployment.snapshot import ScenarioSnapshot

            return ScenarioSnapshot.of(folder.path).summary()
        return Snapshot.of(folder).summary()


def goal_with(study: AnyPath, changes: Mapping[str, Any]) -> Goal | None:
    """Return a study's goal with some fields changed, or `None` if there are no changes."""
    from dlasplit.study.scenario import settings_in

    with disk_errors(Path(study), then=lambda: "export again"):
        return replace(settings_in(study).goal, **changes) if changes else None


def export(
    study: AnyPath,
    out: AnyPath,
    *,
    trial: int | None = None,
    goal: Goal | None = None,
    runtime: Runtime | None = None,
) -> Result | Deployment:
    """Write a bundle to the folder `out`: of the best plan, the best under `goal`, or `trial`.

    `goal` replaces the study's whole goal. To change one limit, start from `status(study).goal`.
    `runtime` is the flag `--for`: by default, the one that was searched for. For `cudla`, the
    study's board builds a loadable.

    For the study of a deployment, `trial` is a joint run, and the answer is a `Deployment`.

    Raises `NoPlanError` if no measured plan keeps the limits.
    """
    return write_export(study, out, trial, goal, runtime, may_use_board=True)


def write_export(
    study: AnyPath,
    out: AnyPath,
    trial: int | None,
    goal: Goal | None,
    runtime: Runtime | None,
    *,
    may_use_board: bool,
) -> Result | Deployment:
    """Do the work of `export`. The service leaves the board alone, since its queue owns that."""
    from dlasplit.bundle.export import export_trial
    from dlasplit.selection.snapshot import Snapshot
    from dlasplit.study.folder import StudyFolder

    runtime = runtime and runtime_name(runtime)
    check_runtime(runtime)
    target = Path(out).expanduser()
    with disk_errors(target, then=lambda: "export again"):
        if StudyFolder(study).holds_scenario():
            from dlasplit.bundle.deployment import export_deployment
            from dlasplit.deployment.snapshot import ScenarioSnapshot

            if goal:
                raise InputError("A deployment is measured for one goal. Leave the goal out.")
            return export_deployment(ScenarioSnapshot.of(study), target, trial, runtime)
        snapshot = Snapshot.of(StudyFolder(study))
        return export_trial(snapshot, target, trial, goal, runtime, may_use_board=may_use_board)
