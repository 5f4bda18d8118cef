"""Running several children from one start, with their ends read as replies or failures."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from dlasplit_workers.board import Failure
from dlasplit_workers.machine.protocol import ChildResult, Together

Reply = dict[str, Any]
"""A JSON object that is sent to a child process, or that comes back from one."""


class Replies(NamedTuple):
    """A `Together` with each child's reply, or else the first failure."""

    replies: list[Reply] | Failure
    has_started: bool
    watts: float | None


class RunTogether(Protocol):
    """A function that gives each request to a child, and measures the power for `metered_s`."""

    def __call__(self, requests: Sequence[Reply], metered_s: float) -> Replies: ...


def replies_of(together: Together, read: Callable[[ChildResult], Reply | Failure]) -> Replies:
    replies = []
    for result in together.results:
        if isinstance(reply := read(result), Failure):
            return Replies(reply, together.has_started, together.watts)
        replies.append(reply)
    return Replies(replies, together.has_started, together.watts)
