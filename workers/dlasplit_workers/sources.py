"""Opening the boards that a search runs on, wherever they are."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Protocol

from dlasplit_spaces.errors import Outage
from dlasplit_workers.board import Board
from dlasplit_workers.cluster.runtime import joined_ray, private_ray
from dlasplit_workers.specs import close_board, make_board


class BoardGone(Outage):
    """A board's process or machine died, or fell silent."""


def shares_this_machine(board: Board) -> bool:
    """Whether what takes this board down can take this process with it."""
    return not getattr(board, "is_elsewhere", False)


class BoardSource(Protocol):
    """Where a search gets its boards. No call waits."""

    is_elastic: bool
    """Whether boards may join later, or come back."""

    is_expecting: bool
    """Whether one has been asked for, and has not come yet."""

    def acquire(self) -> Mapping[str, Board]:
        """The boards that have become the search's since the last call, by name."""
        ...

    def release(self, name: str, backoff_s: float) -> None:
        """Give a board up, and do not ask for it again for so long."""
        ...


class FixedBoards:
    is_elastic = is_expecting = False

    def __init__(self, boards: Mapping[str, Board]) -> None:
        self._boards = boards

    def acquire(self) -> Mapping[str, Board]:
        boards, self._boards = self._boards, {}
        return boards

    def release(self, name: str, backoff_s: float) -> None:
        pass


@contextmanager
def open_boards(
    spec: str, count: int | None = None, cluster: str | None = None
) -> Iterator[BoardSource]:
    """A cluster's boards, several under a private Ray, or one with no Ray at all."""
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
