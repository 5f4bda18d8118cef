"""The DLA that a rule is about: a chip under one release of TensorRT."""

from dataclasses import dataclass
from typing import Literal

from dlasplit_spaces.plan import Typing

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

    @property
    def typing(self) -> Typing:
        """How this release takes precisions. A real board goes by its bindings instead."""
        return "strong" if self.tensorrt >= (11, 0) else "weak"

    def __str__(self) -> str:
        return f"{self.chip.title()} with TensorRT {self.tensorrt[0]}.{self.tensorrt[1]}"


WITHOUT_DLA: tuple[Version, Version] = ((10, 8), (11, 4))
"""The first release for which NVIDIA documents no DLA, and the first that has one again."""


def target_of(chip: Chip, tensorrt: Version, *, has_dla: bool) -> Target:
    """Return a real board's target. Some 11.3 builds have a DLA, and get the rules of 11.4."""
    is_undocumented = has_dla and WITHOUT_DLA[0] <= tensorrt < WITHOUT_DLA[1]
    return Target(chip, WITHOUT_DLA[1] if is_undocumented else tensorrt)


MOST_CAPABLE = Target("orin", (10, 3))
"""The most capable DLA whose limits are well known. It is assumed where the target is unknown."""
