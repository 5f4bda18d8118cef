"""Deciding which nodes the DLA takes, by asking a board if there is one, or else by the rules."""

import functools
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from dlasplit.pool.pool import open_pool
from dlasplit.setup.identify import identify
from dlasplit.study.settings import BoardSettings
from dlasplit.study.target import target_for
from dlasplit_spaces.dla.rules import DlaRefusal
from dlasplit_spaces.dla.targets import Target, Version
from dlasplit_spaces.ends.obstacles import refused_by
from dlasplit_spaces.errors import RunError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.versions import parse_version
from dlasplit_workers.board import Board, Probe, Workload
from dlasplit_workers.machine import system
from dlasplit_workers.machine.local import PYTHON_VARIABLE
from dlasplit_workers.specs import LOCAL, spec_or_object

_log = logging.getLogger(__name__)

_DEFAULT_BOARD = "sim:agx-orin"


@dataclass(frozen=True)
class DlaSupport:
    """The nodes of a model that one DLA refuses, with the probe that the answer came from."""

    probe: Probe
    target: Target
    refusals: Mapping[str, DlaRefusal]

    @property
    def by_rules(self) -> bool:
        """Whether the rules answered, through a simulated board, in place of a real one."""
        return self.probe.identity.simulated

    @property
    def board(self) -> str:
        """The board's name for users. The rules depend only on its module and its TensorRT."""
        identity = self.probe.identity
        if not self.by_rules:
            return str(identity)
        return f"{identity.module.removesuffix(', unchecked')} with TensorRT {identity.tensorrt}"


class DlaSupportChecker:
    """A checker that puts all of one command's questions about DLA support to the same board.

    If no board is named, it asks this machine if that has a DLA, and otherwise a simulated AGX
    Orin.
    """

    def __init__(self, board: str | Board | None) -> None:
        is_board = system.module() or PYTHON_VARIABLE in os.environ
        self._board = _DEFAULT_BOARD if board is None and not is_board else board

    def tensorrt(self) -> Version | None:
        """Return the board's release of TensorRT, for which a model is then lowered."""
        return parse_version(self._identified.identity.tensorrt)

    def support_for(self, workload: Workload) -> DlaSupport:
        """Ask the board which nodes of the workload its DLA refuses."""

        def probe(settings: BoardSettings, board_object: Board | None) -> Probe:
            with open_pool(settings, board_object, workload) as (_, answer):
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
            self._board = _DEFAULT_BOARD
        spec, board_object = spec_or_object(self._board)
        return probe(BoardSettings(board=spec), board_object)


def support_of(graph: Graph, probe: Probe) -> DlaSupport:
    """Combine a board's probe with the rules."""
    target = target_for(probe)
    if not probe.dla_cores:  # no fix would help
        return DlaSupport(probe, target, {n: DlaRefusal(why) for n, why in probe.refusals.items()})
    return DlaSupport(probe, target, refused_by(graph, target, probe.refusals))
