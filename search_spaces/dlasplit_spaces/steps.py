"""The steps that are under way in this process, so that a long one can be shown to the user.

Code that may take a while only says what it is doing and how far it has come. The terminal's
display and `dlasplit.long_steps` decide whether and how to show it.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from dlasplit_spaces.text import count, format_duration

_Item = TypeVar("_Item")


@dataclass(eq=False)
class StepProgress:
    """The progress of a piece of work. It counts finished items if it has a `noun` for them."""

    name: str
    noun: str | None = None
    total: int | None = None
    done: int = 0
    began: float = field(default_factory=time.monotonic)

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self.began

    def counting(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """Yield the items, counting each as done when the next is asked for."""
        for item in items:
            yield item
            self.done += 1

    def __str__(self) -> str:
        parts = [f"{format_duration(self.elapsed_s)} so far"]
        if self.noun and self.total:
            parts.insert(0, f"{self.done:,} of {count(self.total, self.noun)}")
            if 0 < self.done < self.total:
                left_s = self.elapsed_s * (self.total - self.done) / self.done
                parts.append(f"about {format_duration(max(1, left_s))} left")
        elif self.noun:
            parts.insert(0, count(self.done, self.noun))
        return f"{self.name}: {', '.join(parts)}"


_under_way: list[StepProgress] = []


@contextmanager
def step(name: str, noun: str | None = None, total: int | None = None) -> Iterator[StepProgress]:
    """Make a step the current one for the length of the block. Steps may be nested."""
    begun = StepProgress(name, noun, total)
    _under_way.append(begun)
    try:
        yield begun
    finally:
        _under_way.remove(begun)


def current_step() -> StepProgress | None:
    """Return the unfinished step that began last, if any. Any thread may call this."""
    latest = _under_way[-1:]  # a copy, since another thread may end the step meanwhile
    return latest[0] if latest else None
