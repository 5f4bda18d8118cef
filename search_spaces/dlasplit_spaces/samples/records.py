"""Samples, which are read only when they are used."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]
"""Inputs or outputs, by name."""


class Sample(NamedTuple):
    """One sample of the model's inputs: its name, and a function that reads its arrays."""

    name: str
    read: Callable[[], Arrays]


@dataclass(frozen=True)
class Samples:
    """A sequence of samples, and the number of them that make up one batch.

    If `rows` is 1, a sample is the inputs of a whole inference. Otherwise it is one row of a batch.
    """

    each: Sequence[Sample]
    rows: int = 1

    def __len__(self) -> int:
        return len(self.each)

    def filled(self) -> list[Sample]:
        """Return the samples, with the first ones repeated at the end to fill the last batch."""
        total = len(self) + -len(self) % self.rows
        return [self.each[index % len(self)] for index in range(total)]

    def batches(self) -> Iterator[Arrays]:
        """Read the samples, and yield the inputs of one inference at a time."""
        filled = self.filled()
        for start in range(0, len(filled), self.rows):
            parts = [sample.read() for sample in filled[start : start + self.rows]]
            if self.rows == 1:
                yield parts[0]
            else:
                yield {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
