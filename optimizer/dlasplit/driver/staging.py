"""From what the user gives to a model on its boards, with a space to search."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dlasplit.disk import AnyPath, flush, sha256
from dlasplit.driver.briefing import brief, check_reachable
from dlasplit.driver.muster import muster
from dlasplit.goal import Goal
from dlasplit.study.settings import Budget, Settings, Strategy, Where
from dlasplit_spaces.calibration.cache import read_cache, scales_for
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.space.build import Allowances, build_space
from dlasplit_spaces.space.file import load_definition
from dlasplit_spaces.space.pins import match_rules
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_workers.board import Board, Workload
from dlasplit_workers.locks import between_timings

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Request:
    model: AnyPath
    space: AnyPath
    shapes: Mapping[str, Sequence[int]] | None
    calib: AnyPath | None
    timing_only: bool
    goal: Goal
    where: Where
    budget: Budget
    strategy: Strategy


class Stage(NamedTuple):
    """A model on its boards."""

    workload: Workload
    boards: Mapping[str, Board]
    space: SearchSpace
    settings: Settings


@contextmanager
def set_up(request: Request, own: Board | None, prepared: Path) -> Iterator[Stage]:
    """Every file of the user's is checked before a board is opened, since that is slow."""
    model = Path(request.model).expanduser()
    calib = None if request.calib is None else Path(request.calib).expanduser()
    space_name = request.space if isinstance(request.space, str) else Path(request.space)
    definition = load_definition(space_name)
    cache = read_cache(calib) if calib else {}
    _log.debug("Preparing %s", model.name)
    with between_timings():
        graph = prepare(model, prepared, request.shapes or {})
    flush(prepared)
    match_rules(graph, definition.layers)
    workload = Workload(
        graph=graph,
        model=prepared.absolute(),
        model_sha256=sha256(prepared),
        scales=scales_for(graph, cache, calib) if calib else {},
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
            model_name=model.name,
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
        yield Stage(workload, boards, space, settings)
