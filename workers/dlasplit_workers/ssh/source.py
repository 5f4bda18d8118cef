"""The source of a search's boards behind ssh. One that is lost comes back when it answers again."""

import logging
import threading
from collections.abc import Mapping, Sequence

from dlasplit_spaces.errors import RunError
from dlasplit_workers.board import Board
from dlasplit_workers.ssh.address import Address
from dlasplit_workers.ssh.machine import SshMachine
from dlasplit_workers.trt.board import TensorRTBoard

_log = logging.getLogger("dlasplit.boards")

RETRY_S = 3


class SshBoards:
    """A `BoardSource` of these boards.

    At first each is granted without a connection, so that its probe reports why there can be none.
    """

    is_elastic, is_expecting = True, False

    def __init__(self, addresses: Sequence[Address]) -> None:
        self._addresses = {str(address): address for address in addresses}
        self._machines = {str(address): SshMachine(address) for address in addresses}
        self._ready = list(self._machines)
        self._closed = threading.Event()

    def acquire(self) -> Mapping[str, Board]:
        names = [self._ready.pop(0) for _ in range(len(self._ready))]
        return {name: TensorRTBoard(self._machines[name]) for name in names}

    def release(self, name: str, backoff_s: float) -> None:
        threading.Thread(target=self._reconnect, args=(name, backoff_s), daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        for machine in self._machines.values():
            machine.close()

    def _reconnect(self, name: str, wait_s: float) -> None:
        self._machines[name].close()
        machine = self._machines[name] = SshMachine(self._addresses[name])
        told = ""
        while not self._closed.wait(wait_s):
            try:
                machine.connect()
            except RunError as error:
                if str(error) != told and not self._closed.is_set():
                    _log.warning("Cannot reach %s, and will keep trying. %s", name, error)
                told, wait_s = str(error), RETRY_S
            else:
                self._ready.append(name)
                return
