"""The functions that analyze a model, a log or a study, and build nothing.

Their heavy imports are inside them, so that `import dlasplit` is quick.
"""

import gc
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dlasplit.disk import AnyPath, disk_errors
from dlasplit.explain.records import Check, Comparison, Inspection, Rewriting, Run
from dlasplit.names import rewrite_name
from dlasplit.pages.destination import page_path
from dlasplit.results import Summary
from dlasplit_spaces.errors import InputError
from dlasplit_workers.board import Board
from dlasplit_workers.specs import LOCAL

_log = logging.getLogger(__name__)


def check(
    model: AnyPath,
    *,
    board: str | Board | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    html: AnyPath | None = None,
    dla_only: bool = False,
) -> Check:
    """Say which nodes of an ONNX `model` the DLA can take, and what keeps the others off it.

    With no `board`, this machine is asked if it has a DLA, and otherwise AGX Orin's rules answer.
    With `dla_only`, the answer also says whether rewrites and a cut leave nothing for the GPU.
    """
    from dlasplit.explain.check.dla_only import check_dla_only
    from dlasplit.explain.check.dla_support import DlaSupportChecker
    from dlasplit.explain.check.verdicts import check_model
    from dlasplit.explain.models import prepared

    with disk_errors(Path(html or model), then=lambda: "try again"):
        page = page_path(html) if html else None
        checker = DlaSupportChecker(board)
        with prepared(model, shapes, checker.tensorrt) as workload:
            found = check_model(Path(model).name, workload, checker.support_for(workload))
            if dla_only:
                found = replace(found, dla_only=check_dla_only(workload, checker))
        if page:
            from dlasplit.pages.check_page import write_check

            write_check(page, found, workload.graph)
    return found


def rewrite(
    model: AnyPath,
    out: AnyPath,
    *,
    board: str | Board | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    skip: Sequence[str] = (),
) -> Rewriting:
    """Write `model` to `out` with every exact rewrite applied, except those in `skip`.

    `board` says what the DLA can take before and after, as for `check`.
    """
    from dlasplit.explain.check.rewriting import write_rewritten

    skip = [rewrite_name(name) for name in skip]
    with disk_errors(Path(out), then=lambda: "try again"):
        return write_rewritten(
            Path(model).expanduser(), Path(out).expanduser(), board, shapes, skip
        )


def inspect(
    files: AnyPath | Sequence[AnyPath],
    *,
    model: AnyPath | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    html: AnyPath | None = None,
    board: str = LOCAL,
) -> Inspection:
    """Read TensorRT's logs, profiles and layer lists, or time an engine on `board`."""
    paths = [files] if isinstance(files, str | os.PathLike) else files
    if not paths:
        raise InputError("There is nothing to inspect. Name a file.")
    with disk_errors(Path(html or paths[0]), then=lambda: "try again"):
        runs = _inspected_runs(paths, model, shapes, page_path(html) if html else None, board)
    return Inspection(**vars(runs[-1]), runs=runs)


def report(study: AnyPath, out: AnyPath) -> Summary:
    """Write one self-contained page about a study, which may be running."""
    from dlasplit.pages.study_page import write_study
    from dlasplit.selection.snapshot import Snapshot
    from dlasplit.study.folder import StudyFolder

    with disk_errors(Path(out), then=lambda: "try again"):
        if StudyFolder(study).holds_scenario():
            from dlasplit.pages.deployment_page import write_scenario_study

            return write_scenario_study(page_path(out), study)
        page, snapshot = page_path(out), Snapshot.of(StudyFolder(study))
        write_study(page, snapshot)
    return snapshot.summary()


def compare(a: AnyPath, b: AnyPath, *, max_slowdown: float | None = None) -> Comparison:
    """Name what is behind the difference between two studies' best plans, bundles or profiles.

    For two studies of deployments, it sets the best of each side by side. With `max_slowdown`, each
    side is its own best, and the answer's `passes` says whether B is slower by no more than that.
    """
    from dlasplit.explain.compare.differences import compare_engines
    from dlasplit.explain.compare.gate import held_to
    from dlasplit.explain.compare.inputs import engines_at
    from dlasplit.study.folder import StudyFolder

    paths = Path(a).expanduser(), Path(b).expanduser()
    with disk_errors(Path(a), then=lambda: "try again"):
        if StudyFolder(a).holds_scenario() or StudyFolder(b).holds_scenario():
            from dlasplit.explain.compare.deployments import compare_deployments

            return held_to(compare_deployments(*paths), max_slowdown)
        engines = engines_at(*paths, is_each_best=max_slowdown is not None)
        return held_to(compare_engines(*engines), max_slowdown)


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Turn the cycle collector off for a block.

    A large log's records hold no cycles, and looking for cycles takes a third of the time.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_garbage_collection_paused()
def _inspected_runs(
    paths: Sequence[AnyPath],
    model: AnyPath | None,
    shapes: Mapping[str, Sequence[int]] | None,
    page: Path | None,
    board: str,
) -> tuple[Run, ...]:
    from dlasplit.explain.inspect.classify import ClassifiedRun
    from dlasplit.explain.inspect.members import members_of, run_matches_model
    from dlasplit.explain.inspect.model_borders import with_model_borders
    from dlasplit.explain.inspect.runs import run_of
    from dlasplit.explain.inspect.sources import read_sources

    classified_runs, graph = [ClassifiedRun(source) for source in read_sources(paths, board)], None
    if model:
        from dlasplit.explain.models import prepared

        with prepared(model, shapes) as workload:
            graph = workload.graph
    runs = []
    for classified in classified_runs:
        fits = graph and run_matches_model(graph, classified)
        if graph and not fits:
            file = classified.source.files[0]
            _log.warning("%s names layers that %s lacks. Is it of that model?", file, model)
        members = members_of(graph, classified) if graph and fits else None
        known = with_model_borders(classified, graph, members) if graph and members else classified
        runs.append((run_of(known, members), known, members))
    if page:
        from dlasplit.pages.inspect_page import write_runs

        write_runs(page, runs, graph)
    return tuple(run for run, _, _ in runs)
