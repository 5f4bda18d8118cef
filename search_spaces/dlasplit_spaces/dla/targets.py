"""The DLA that a rule is about: a chip under one release of TensorRT."""

from dataclasses import dataclass
from typing import Literal

Chip = Literal["xavier", "orin"]
Version = tuple[int, int]


@dataclass(frozen=True)
class Target:
    chip: Chip
    tensorrt: Version

    @property
    def max_subgraphs(self) -> int:
        """The most subgraphs that one DLA core takes. Xavier's is known from older logs only."""
        return 16 if self.chip == "orin" else 8

    def __str__(self) -> str:
        return f"{self.chip.title()} with TensorRT {self.tensorrt[0]}.{self.tensorrt[1]}"
