"""The list of rewrites, under the names that users know them by.

To add a rewrite, write a function that returns a `Patch` where its pattern starts at a node. Add
its name to `RewriteName` in `plan.py` (and to `GPU_REWRITES` if it helps the GPU), a row to
`REWRITES` below, and a case to `tests/rewrites/test_rewrites.py`.
"""

from collections.abc import Callable
from typing import NamedTuple

from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.plan import GPU_REWRITES, Device, RewriteName
from dlasplit_spaces.rewrites import (
    arithmetic,
    channels,
    deconvolution,
    dense,
    focus,
    groups,
    pools,
)
from dlasplit_spaces.rewrites.patch import Patch, View


class Rewrite(NamedTuple):
    """A named rewrite, with the function that finds and replaces its pattern."""

    name: RewriteName
    match: Callable[[View, Node], Patch | None]
    """A function that returns a patch if the pattern starts at the node, and else `None`."""

    @property
    def helps(self) -> Device:
        """The device that the rewrite is meant for."""
        return "gpu" if self.name in GPU_REWRITES else "dla"


REWRITES = (
    Rewrite("global-pool", pools.global_average),
    Rewrite("dense", dense.flatten_and_gemm),
    Rewrite("hard-activation", arithmetic.hard_activation),
    Rewrite("division", arithmetic.division),
    Rewrite("max-pool", pools.large_maximum),
    Rewrite("focus", focus.focus),
    Rewrite("conv-split", channels.conv_and_split),
    Rewrite("deconvolution", deconvolution.padded_deconvolution),
    Rewrite("oversized-conv", channels.oversized_conv),
    Rewrite("groups", groups.odd_groups),
)
