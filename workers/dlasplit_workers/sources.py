"""The sources from which a search gets its boards: a fixed set, ssh, or a Ray cluster."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Protocol

from dlasplit_workers.board import Board
from dlasplit_workers.cluster.runtime import joined_ray, private_ray
from dlasplit_workers.specs import close_board, make_board
from dlasplit_workers.ssh.address import addresses_in, is_ssh


def shares_this_machine(board: Board) -> bool:
    """Return whether a crash of this board's machine would also end this process."""
    return not getattr(board, "is_elsewhere", False)


class BoardSource(Protocol):
    """A supply of boards for one search. None of its calls blocks."""

    is_elastic: bool
    """Whether boards may join later, or come back."""

    is_expecting: bool
    """Whether a board has been requested and has not been granted yet."""

    def acquire(self) -> Mapping[str, Board]:
        """Return, by name, the boards that the search has been granted since the last call."""
        ...

    def release(self, name: str, backoff_s: float) -> None:
        """Give a board up, and do not request it again for `backoff_s` seconds."""
        ...


class FixedBoards:
    """A source that hands out all of its boards at once. A released board never comes back."""

    is_elastic = is_expecting = False

    def __init__(self, boards: Mapping[str, Board]) -> None:
        self._boards = boards

    def acquire(self) -> Mapping[str, Board]:
        boards, self._boards = self._boards, {}
        return boards

    def release(self, name: str, backoff_s: float) -> None:
        pass


class HeldBoards:
    """Keeps the boards that a source has granted, for one search after another to use."""

    def __init__(self, source: BoardSource) -> None:
        self._source = source
        self._held: dict[str, Board] = {}
        self._handed_out: set[str] = set()
        self.is_elastic, self.is_expecting = source.is_elastic, source.is_expecting

    def take_back(self) -> None:
        """Note that the last search is done with its boards, so that the next acquires them."""
        self._handed_out.clear()

    def acquire(self) -> Mapping[str, Board]:
        self._held |= self._source.acquire()
        self.is_expecting = self._source.is_expecting
        free = {name: board for name, board in self._held.items() if name not in self._handed_out}
        self._handed_out.update(free)
        return free

    def release(self, name: str, backoff_s: float) -> None:
        self._handed_out.discard(name)
        del self._held[name]
        self._source.release(name, backoff_s)


@contextmanager
def open_boards(
    spec: str, count: int | None = None, cluster: str | None = None
) -> Iterator[BoardSource]:
    """Yield the source of the boards that `spec` names, and close them afterwards.

    With `cluster`, up to `count` boards are leased from that Ray cluster. Without it, several
    boards run on this machine under a private Ray, and a single one runs with no Ray at all.
    Boards behind ssh need none either.
    """
    if is_ssh(spec):
        from dlasplit_workers.ssh.source import SshBoards

        with closing(SshBoards(addresses_in(spec)[:count])) as behind_ssh:
            yield behind_ssh
        return
    if cluster:
        with joined_ray(cluster):
            from dlasplit_workers.cluster.leases import ClusterBoards

            with closing(ClusterBoards(spec, count)) as source:
                yield source
        return
    boards: Mapping[str, Board]
    with ExitStack() as stack:
        if count and count > 1:
            stack.enter_context(private_ray())
            from dlasplit_workers.cluster.remote import RemoteBoard

            own_home = {"HOME": str(Path.home())}
            boards = {f"{spec}#{n}": RemoteBoard(spec, own_home) for n in range(1, count + 1)}
        else:
            boards = {spec: make_board(spec)}
        for board in boards.values():
            stack.callback(close_board, board)
        yield FixedBoards(boards)
