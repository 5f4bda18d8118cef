"""A search's leases on the boards of a cluster. Ray grants each board to one search at a time."""

import ipaddress
import itertools
import queue
import socket
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass

import ray

from dlasplit_spaces.errors import Outage
from dlasplit_workers.board import Board
from dlasplit_workers.cluster.discovery import RESOURCE, BoardSlot, board_slots
from dlasplit_workers.cluster.remote import RemoteBoard
from dlasplit_workers.specs import LOCAL

_POLL_S = 0.5
_HEAD_SILENCE_S = 20


@dataclass
class _Lease:
    """A request for one board, which waits in Ray's queue until it is granted."""

    name: str
    board: RemoteBoard
    is_granted: bool = False


class ClusterBoards:
    """A `BoardSource` that queues for every board of a cluster, and keeps up to `max_boards`.

    A separate thread talks to the head, since those calls hang once the head is gone.
    """

    is_elastic = True

    def __init__(self, spec: str, max_boards: int | None) -> None:
        self._spec, self._max_boards = spec, max_boards
        self._leases: dict[BoardSlot, _Lease] = {}
        self._names: dict[tuple[str, str, int], list[str]] = {}
        self._backoff_until: dict[str, float] = {}
        self._granted: queue.SimpleQueue[_Lease] = queue.SimpleQueue()
        self._released: queue.SimpleQueue[tuple[str, float]] = queue.SimpleQueue()
        self._head_answered_at = time.monotonic()
        self._is_closed = threading.Event()
        self.is_expecting = True
        self._thread = threading.Thread(target=self._maintain_leases, daemon=True)
        self._thread.start()

    def acquire(self) -> Mapping[str, Board]:
        if (
            not self._thread.is_alive()
            or time.monotonic() - self._head_answered_at > _HEAD_SILENCE_S
        ):
            raise Outage("The Ray head no longer answers. Once it is back, resume the search.")
        leases = [self._granted.get() for _ in range(self._granted.qsize())]
        return {lease.name: lease.board for lease in leases}

    def release(self, name: str, backoff_s: float) -> None:
        self._released.put((name, time.monotonic() + backoff_s))

    def close(self) -> None:
        self._is_closed.set()
        self._thread.join(5)

    def _maintain_leases(self) -> None:
        """Follow the cluster's nodes until this source is closed, then give all boards back."""
        try:
            while not self._is_closed.is_set():
                per_node = 1 if self._spec == LOCAL else self._max_boards or 1
                present = board_slots(ray.nodes(), per_node)
                self._head_answered_at = time.monotonic()
                self._drop_leases(set(present))
                self._request_leases(present)
                self._is_closed.wait(_POLL_S)
            for lease in self._leases.values():
                lease.board.close()
        except ray.exceptions.RayError:
            pass  # `acquire` finds this thread gone

    def _drop_leases(self, present: set[BoardSlot]) -> None:
        """End the leases that the search has released, and the requests that it no longer needs."""
        released = dict(self._released.get() for _ in range(self._released.qsize()))
        self._backoff_until |= released
        for slot, lease in list(self._leases.items()):
            is_needless = not lease.is_granted and (slot not in present or self._has_enough())
            if is_needless or (lease.is_granted and lease.name in released):
                self._leases.pop(slot).board.close()

    def _request_leases(self, present: list[BoardSlot]) -> None:
        """Hand over the boards that Ray has granted, and queue for more if any are needed."""
        for lease in self._leases.values():
            if not lease.is_granted and not self._has_enough() and lease.board.has_started:
                lease.is_granted = True
                self._granted.put(lease)
        if not self._has_enough():
            for slot in present:
                if slot not in self._leases:
                    name = self._name_for(slot)
                    if self._backoff_until.get(name, 0) <= time.monotonic():
                        self._leases[slot] = _Lease(name, self._board_at(slot))
        self.is_expecting = not all(lease.is_granted for lease in self._leases.values())

    def _has_enough(self) -> bool:
        granted = sum(lease.is_granted for lease in self._leases.values())
        return self._max_boards is not None and granted >= self._max_boards

    def _name_for(self, slot: BoardSlot) -> str:
        """Return a name that no other slot has, and that stays the same when the node restarts.

        Boards that were flashed from one image share a host name, so later ones get `#2` and on.
        """
        in_use = {lease.name for lease in self._leases.values()}
        slot_names = self._names.setdefault((slot.name, slot.address, slot.number), [])
        if in_use.issuperset(slot_names):
            taken = {name for names in self._names.values() for name in names}
            names = (slot.name if n == 1 else f"{slot.name}#{n}" for n in itertools.count(1))
            slot_names.append(next(name for name in names if name not in taken))
        return next(name for name in slot_names if name not in in_use)

    def _board_at(self, slot: BoardSlot) -> RemoteBoard:
        # A label chooses the node but excludes nobody. The resource keeps other searches away.
        return RemoteBoard(
            self._spec,
            {},
            is_elsewhere=not _is_own_address(slot.address),
            label_selector={"ray.io/node-id": slot.node_id},
            resources={RESOURCE: 1} if slot.is_declared else {},
        )


def _is_own_address(address: str) -> bool:
    """Return whether the address is this machine's, by binding a socket. Nothing is sent."""
    try:
        family = socket.AF_INET6 if ipaddress.ip_address(address).version == 6 else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as unused:
            unused.bind((address, 0))
    except (OSError, ValueError):
        return False
    return True
