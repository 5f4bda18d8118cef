"""Finding out what the boards are before the user's model is ready to be sent to them."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import onnx

from dlasplit.pool.pool import GivenBoards, open_pool
from dlasplit.study.settings import BoardSettings
from dlasplit.study.status import StatusFile
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.dla.targets import Version
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.versions import parse_version
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_workers.board import Identity, Probe, Workload
from dlasplit_workers.locks import between_timings
from dlasplit_workers.ssh.address import is_ssh

_log = logging.getLogger(__name__)


def identify(
    boards: BoardSettings, own_board: GivenBoards, status: StatusFile | None = None
) -> Probe:
    """Open the boards, probe them with one convolution that any TensorRT reads, and close them."""
    _log.debug("Asking which TensorRT will read the model")
    net = OnnxBuilder()
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
        source, model = Path(folder, "source.onnx"), Path(folder, "model.onnx")
        onnx.save(net.model(net.conv(net.input("x", 1, 8, 8, 8), 8)), source)
        workload = Workload(graph=prepare(source, model), model=model, model_sha256=sha256(model))
        if not boards.cluster:
            boards = replace(boards, boards=None)  # they are all alike, so one is enough
        with open_pool(boards, own_board, workload, status) as (_, probe):
            return probe


def raise_if_unreachable(boards: BoardSettings, own_board: GivenBoards) -> None:
    """Try any boards behind ssh once. A search would wait for them, but a short command may not."""
    if own_board is None and is_ssh(boards.board or ""):
        identify(boards, None)


class LazyTensorRTProbe:
    """The release of TensorRT on a search's boards, which are asked only if a model needs it."""

    def __init__(
        self, boards: BoardSettings, own_board: GivenBoards, status: StatusFile | None
    ) -> None:
        self._boards, self._own_board, self._status = boards, own_board, status
        self._identity: Identity | None = None
        self._lock = ExitStack()

    @contextmanager
    def between_timings(self) -> Iterator[None]:
        """Hold the lock that keeps heavy work on this machine apart from any board's timings.

        `get` releases it while it waits for a board. Otherwise two searches could deadlock, each
        holding what the other waits for.
        """
        with self._lock:
            self._lock.enter_context(between_timings())
            yield

    def get(self) -> Version | None:
        """Return the release. Call it inside `between_timings`."""
        if self._identity is None:
            self._lock.close()
            self._identity = identify(self._boards, self._own_board, self._status).identity
            self._lock.enter_context(between_timings())
        return parse_version(self._identity.tensorrt)

    def check(self, identity: Identity) -> None:
        """Refuse boards with another release than the one that the model was lowered for."""
        asked = self._identity
        if asked and parse_version(asked.tensorrt) != parse_version(identity.tensorrt):
            raise InputError(
                f"The model was prepared for {asked}, and the boards that are free now are "
                f"{identity}. Choose one kind, as with --module 'TensorRT {identity.tensorrt}'."
            )
