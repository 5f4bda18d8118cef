"""The rewrites, by the names that users know them by."""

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
    name: RewriteName
    match: Callable[[View, Node], Patch | None]
    """Gives a patch if its pattern starts at the node."""

    @property
    def helps(self) -> Device:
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
