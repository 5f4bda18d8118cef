"""Making a new study from what the user gives, and running it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dlasplit.disk import flush, sha256
from dlasplit.driver.briefing import brief, check_reachable
from dlasplit.driver.loop import Driver
from dlasplit.driver.muster import muster
from dlasplit.goal import Goal
from dlasplit.results import Summary
from dlasplit.study.database import open_study
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import Budget, Settings, Strategy, Where
from dlasplit_spaces.calibration.cache import read_cache, scales_for
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.space.build import Allowances, build_space
from dlasplit_spaces.space.file import load_definition
from dlasplit_spaces.space.pins import match_rules
from dlasplit_workers.board import Board, Workload
from dlasplit_workers.locks import between_timings

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Request:
    model: Path
    space: str | Path
    shapes: Mapping[str, Sequence[int]]
    calib: Path | None
    timing_only: bool
    goal: Goal
    where: Where
    budget: Budget
    strategy: Strategy


def found(folder: StudyFolder, request: Request, own: Board | None) -> Summary:
    """Every file of the user's is checked before a board is opened, since that is slow."""
    definition = load_definition(request.space)
    cache = read_cache(request.calib) if request.calib else {}
    with folder.founding():
        _log.debug("Preparing %s", request.model.name)
        with between_timings():
            graph = prepare(request.model, folder.model, request.shapes)
        flush(folder.model)
        match_rules(graph, definition.layers)
        workload = Workload(
            graph=graph,
            model=folder.model.absolute(),
            model_sha256=sha256(folder.model),
            scales=scales_for(graph, cache, request.calib) if request.calib else {},
            timing_only=request.timing_only,
            dla_core=request.where.dla_core,
            build_timeout_s=request.where.build_timeout_s,
        )
        _log.debug("Probing the boards")
        with muster(request.where, own, workload) as (boards, probe):
            allowed = Allowances(
                refusals=probe.refusals,
                precisions=probe.precisions,
                max_subgraphs=probe.max_subgraphs,
                ranged=graph.tensors if request.timing_only else workload.scales,
            )
            space = build_space(graph, definition, allowed)
            settings = Settings(
                model_name=request.model.name,
                model_sha256=workload.model_sha256,
                goal=request.goal,
                where=request.where,
                budget=request.budget,
                strategy=request.strategy,
                timing_only=request.timing_only,
                probe=probe,
                scales=workload.scales,
            )
            check_reachable(settings, space)
            brief(settings, space)
            with open_study(folder.database, create=True) as study:
                folder.write_space(space)
                folder.write_settings(settings)
                return Driver(folder, settings, space, study, workload, boards).run()
