"""Samples, which are read only when they are used."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]
"""Inputs or outputs, by name."""


class Sample(NamedTuple):
    name: str
    read: Callable[[], Arrays]


@dataclass(frozen=True)
class Samples:
    """Each is the inputs of a whole inference, or else one row of a batch of `rows`."""

    each: Sequence[Sample]
    rows: int = 1

    def __len__(self) -> int:
        return len(self.each)

    def filled(self) -> list[Sample]:
        """With the first ones again at the end, as far as the last batch needs them."""
        total = len(self) + -len(self) % self.rows
        return [self.each[at % len(self)] for at in range(total)]

    def batches(self) -> Iterator[Arrays]:
        filled = self.filled()
        for start in range(0, len(filled), self.rows):
            parts = [sample.read() for sample in filled[start : start + self.rows]]
            if self.rows == 1:
                yield parts[0]
            else:
                yield {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
