"""Deciding what the DLA takes: by a board where there is one, and otherwise by the rules."""

import functools
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from dlasplit.pool.opening import open_pool
from dlasplit.setup.identify import identify
from dlasplit.study.settings import BoardSettings
from dlasplit_spaces.dla.known_build_failures import RESHAPE_BESIDE_SLICE, is_reshape_beside_slice
from dlasplit_spaces.dla.rules import DlaRefusal, refusals
from dlasplit_spaces.dla.targets import Target, Version
from dlasplit_spaces.errors import RunError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.versions import parse_version
from dlasplit_workers.board import Board, Probe, Workload
from dlasplit_workers.specs import LOCAL, spec_or_object
from dlasplit_workers.trt import machine
from dlasplit_workers.trt.environment import PYTHON_VARIABLE

_log = logging.getLogger(__name__)

_USUAL_BOARD = "sim:agx-orin"
_USUAL_VERSION = (10, 3)


@dataclass(frozen=True)
class DlaSupport:
    probe: Probe
    target: Target
    refusals: Mapping[str, DlaRefusal]

    @property
    def by_rules(self) -> bool:
        return self.probe.identity.simulated

    @property
    def board(self) -> str:
        identity = self.probe.identity
        if not self.by_rules:
            return str(identity)
        return f"{identity.module.removesuffix(', unchecked')} with TensorRT {identity.tensorrt}"


class DlaSupportChecker:
    """The board that answers all of one command's questions.

    With none named, that is this machine if it has a DLA, and otherwise a simulated AGX Orin.
    """

    def __init__(self, board: str | Board | None) -> None:
        is_board = machine.module() or PYTHON_VARIABLE in os.environ
        self._board = _USUAL_BOARD if board is None and not is_board else board

    def tensorrt(self) -> Version | None:
        """Return the board's release of TensorRT, for which a model is then lowered."""
        return parse_version(self._identified.identity.tensorrt)

    def judge(self, workload: Workload) -> DlaSupport:
        def probe(where: BoardSettings, own: Board | None) -> Probe:
            with open_pool(where, own, workload) as (_, answer):
                return answer

        return support_of(workload.graph, self._ask(probe))

    @functools.cached_property
    def _identified(self) -> Probe:
        return self._ask(identify)

    def _ask(self, probe: Callable[[BoardSettings, Board | None], Probe]) -> Probe:
        """Probe the board. The first call settles whether this machine can be that board."""
        if self._board is None:
            try:
                answer = probe(BoardSettings(board=LOCAL), None)
            except RunError as error:
                _log.warning("%s The rules answer in its place.", error)
            else:
                if answer.dla_cores:
                    self._board = LOCAL
                    return answer
                _log.warning("%s has no DLA, so the rules answer in its place.", answer.identity)
            self._board = _USUAL_BOARD
        spec, own = spec_or_object(self._board)
        return probe(BoardSettings(board=spec), own)


def support_of(graph: Graph, probe: Probe) -> DlaSupport:
    """A board gives reasons alone, and judges each node by itself. The rules add the rest."""
    target = Target(probe.chip or "orin", parse_version(probe.identity.tensorrt) or _USUAL_VERSION)
    ruled = refusals(graph, target) if probe.dla_cores else {}
    refused = {}
    for node in graph.nodes:
        if (reason := probe.refusals.get(node.name)) is not None:
            refused[node.name] = DlaRefusal(reason, ruled.get(node.name, DlaRefusal(reason)).fix)
        elif is_reshape_beside_slice(graph, node):
            refused[node.name] = RESHAPE_BESIDE_SLICE
    return DlaSupport(probe, target, refused)
