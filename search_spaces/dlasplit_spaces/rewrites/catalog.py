"""The list of rewrites, under the names that users know them by.

To add a rewrite, write a function that returns a `Patch` where its pattern starts at a node. Add
its name to `RewriteName` in `plan.py` (and to `GPU_REWRITES` if it helps the GPU), a row to
`REWRITES` below, and a case to `tests/rewrites/test_rewrites.py`.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.plan import GPU_REWRITES, SPLIT_ONCE_REFUSED, Device, RewriteName
from dlasplit_spaces.rewrites import (
    arithmetic,
    channels,
    decode,
    deconvolution,
    dense,
    focus,
    groups,
    linear,
    normalization,
    pools,
)
from dlasplit_spaces.rewrites.patch import Patch, View

Use = Literal["together", "apart", "once-refused", "dla-only"]
"""When a rewrite is used.

- `together`: with all the others for its device.
- `apart`: in a variant of its own, since it adds many layers that may not pay.
- `once-refused`: in a variant of its own, which is tried once a build has refused the old layer.
- `dla-only`: only for engines that may not fall back to the GPU.
"""


class Rewrite(NamedTuple):
    """A named rewrite, with the function that finds and replaces its pattern."""

    name: RewriteName
    match: Callable[[View, Node], Patch | None]
    """A function that returns a patch if the pattern starts at the node, and else `None`."""

    use: Use = "together"

    match_dla_only: Callable[[View, Node], Patch | None] | None = None
    """The function to use instead for an engine that may not fall back to the GPU."""

    @property
    def helps(self) -> Device:
        """The device that the rewrite is meant for."""
        return "gpu" if self.name in GPU_REWRITES else "dla"


REWRITES = (
    Rewrite(
        "normalization",
        normalization.input_normalization,
        match_dla_only=normalization.without_border,
    ),
    Rewrite("global-pool", pools.global_average),
    Rewrite("channel-mean", pools.channel_mean),
    Rewrite("dense", dense.flatten_and_gemm),
    Rewrite("linear", linear.linear),
    Rewrite("hard-activation", arithmetic.hard_activation),
    Rewrite("division", arithmetic.division),
    Rewrite("square", arithmetic.square),
    Rewrite("max-pool", pools.large_maximum),
    Rewrite("focus", focus.focus),
    Rewrite("conv-split", channels.conv_and_split),
    Rewrite("deconvolution", deconvolution.padded_deconvolution),
    Rewrite("oversized-conv", channels.oversized_conv),
    Rewrite("wide-conv", channels.wide_conv),
    Rewrite("yolo-decode", decode.yolo_decode, "apart"),
    Rewrite(SPLIT_ONCE_REFUSED, channels.large_conv, "once-refused"),
    Rewrite("scale", arithmetic.channel_scale, "dla-only"),
    Rewrite("groups", groups.odd_groups),
)

USUAL_REWRITES = tuple(rewrite for rewrite in REWRITES if rewrite.use in ("together", "apart"))
"""The rewrites that need no build to justify them, which `check` and `rewrite` go by."""
