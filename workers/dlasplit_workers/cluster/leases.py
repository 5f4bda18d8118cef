"""A search's claims on the boards of a cluster. Ray grants each board to one search at a time."""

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
from dlasplit_workers.cluster.discovery import RESOURCE, Place, places
from dlasplit_workers.cluster.remote import RemoteBoard
from dlasplit_workers.specs import LOCAL

_EVERY_S = 0.5
_HEAD_SILENCE_S = 20


@dataclass
class _Claim:
    name: str
    board: RemoteBoard
    is_granted: bool = False


class ClusterBoards:
    """Queues for every board, and keeps up to `most`.

    A thread of its own talks to the head, since those calls hang once the head is gone.
    """

    is_elastic = True

    def __init__(self, spec: str, most: int | None) -> None:
        self._spec, self._most = spec, most
        self._claims: dict[Place, _Claim] = {}
        self._names: dict[tuple[str, str, int], list[str]] = {}
        self._resting: dict[str, float] = {}
        self._granted: queue.SimpleQueue[_Claim] = queue.SimpleQueue()
        self._released: queue.SimpleQueue[tuple[str, float]] = queue.SimpleQueue()
        self._heard = time.monotonic()
        self._is_closed = threading.Event()
        self.is_expecting = True
        self._thread = threading.Thread(target=self._keep_up, daemon=True)
        self._thread.start()

    def acquire(self) -> Mapping[str, Board]:
        if not self._thread.is_alive() or time.monotonic() - self._heard > _HEAD_SILENCE_S:
            raise Outage("The Ray head no longer answers. Once it is back, resume the search.")
        claims = [self._granted.get() for _ in range(self._granted.qsize())]
        return {claim.name: claim.board for claim in claims}

    def release(self, name: str, backoff_s: float) -> None:
        self._released.put((name, time.monotonic() + backoff_s))

    def close(self) -> None:
        self._is_closed.set()
        self._thread.join(5)

    def _keep_up(self) -> None:
        try:
            while not self._is_closed.is_set():
                present = places(ray.nodes(), 1 if self._spec == LOCAL else self._most or 1)
                self._heard = time.monotonic()
                self._give_up(set(present))
                self._claim(present)
                self._is_closed.wait(_EVERY_S)
            for claim in self._claims.values():
                claim.board.close()
        except ray.exceptions.RayError:
            pass  # `acquire` finds this thread gone

    def _give_up(self, present: set[Place]) -> None:
        released = dict(self._released.get() for _ in range(self._released.qsize()))
        self._resting |= released
        for place, claim in list(self._claims.items()):
            is_needless = not claim.is_granted and (place not in present or self._has_enough())
            if is_needless or (claim.is_granted and claim.name in released):
                self._claims.pop(place).board.close()

    def _claim(self, present: list[Place]) -> None:
        for claim in self._claims.values():
            if not claim.is_granted and not self._has_enough() and claim.board.has_started:
                claim.is_granted = True
                self._granted.put(claim)
        for place in () if self._has_enough() else present:
            if place not in self._claims:
                name = self._name_for(place)
                if self._resting.get(name, 0) <= time.monotonic():
                    self._claims[place] = _Claim(name, self._board_at(place))
        self.is_expecting = not all(claim.is_granted for claim in self._claims.values())

    def _has_enough(self) -> bool:
        granted = sum(claim.is_granted for claim in self._claims.values())
        return self._most is not None and granted >= self._most

    def _name_for(self, place: Place) -> str:
        """Boards that were flashed alike share a host name. Each keeps the name it first got."""
        in_use = {claim.name for claim in self._claims.values()}
        own = self._names.setdefault((place.name, place.address, place.number), [])
        if in_use.issuperset(own):
            given = {name for names in self._names.values() for name in names}
            names = (place.name if n == 1 else f"{place.name}#{n}" for n in itertools.count(1))
            own.append(next(name for name in names if name not in given))
        return next(name for name in own if name not in in_use)

    def _board_at(self, place: Place) -> RemoteBoard:
        # A label chooses the node but excludes nobody. The resource keeps other searches away.
        return RemoteBoard(
            self._spec,
            {},
            is_elsewhere=not _is_own_address(place.address),
            label_selector={"ray.io/node-id": place.node_id},
            resources={RESOURCE: 1} if place.is_declared else {},
        )


def _is_own_address(address: str) -> bool:
    """A socket can be bound only to an address of this machine. Nothing is sent."""
    try:
        family = socket.AF_INET6 if ipaddress.ip_address(address).version == 6 else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as unused:
            unused.bind((address, 0))
    except (OSError, ValueError):
        return False
    return True
