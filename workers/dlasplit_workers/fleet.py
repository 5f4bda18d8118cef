"""Opening the boards that a search runs on, wherever they are."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dlasplit_workers.board import Board
from dlasplit_workers.cluster.runtime import joined_ray, private_ray
from dlasplit_workers.specs import close_board, make_board


@contextmanager
def open_boards(
    spec: str, count: int | None = None, cluster: str | None = None
) -> Iterator[Mapping[str, Board]]:
    """Boards by name: a cluster's, several under a private Ray, or one with no Ray at all."""
    boards: Mapping[str, Board]
    with ExitStack() as stack:
        if cluster:
            stack.enter_context(joined_ray(cluster))
            from dlasplit_workers.cluster.nodes import cluster_boards

            boards = cluster_boards(spec, count)
        elif count and count > 1:
            stack.enter_context(private_ray())
            from dlasplit_workers.cluster.remote import RemoteBoard

            own_home = {"HOME": str(Path.home())}
            boards = {f"{spec}#{n}": RemoteBoard(spec, own_home) for n in range(1, count + 1)}
        else:
            boards = {spec: make_board(spec)}
        for board in boards.values():
            stack.callback(close_board, board)
        yield boards
