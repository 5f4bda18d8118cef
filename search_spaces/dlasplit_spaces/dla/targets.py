"""The DLA that a rule is about: a chip under one release of TensorRT."""

from dataclasses import dataclass
from typing import Literal

Chip = Literal["xavier", "orin"]
Version = tuple[int, int]


@dataclass(frozen=True)
class Target:
    """A chip and a TensorRT release, which together decide what the DLA accepts."""

    chip: Chip
    tensorrt: Version

    @property
    def max_subgraphs(self) -> int:
        """The most subgraphs that one DLA core takes.

        Published logs show 16 on Orin, and on Xavier with TensorRT 8.5. Older Xavier logs show 8.
        """
        return 8 if self.chip == "xavier" and self.tensorrt < (8, 5) else 16

    def __str__(self) -> str:
        return f"{self.chip.title()} with TensorRT {self.tensorrt[0]}.{self.tensorrt[1]}"


MOST_CAPABLE = Target("orin", (10, 3))
"""The most capable DLA that JetPack ships. It is assumed where the target is unknown."""
