"""Building with TensorRT 11, which takes every precision from the types in the model itself.

So there is nothing to ask for. This module has the same names as `weak_typing.py`, and
`build_engine.py` uses whichever of the two fits the bindings.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .build_engine import Network

NAME = "strong"
NETWORK_FLAG = "STRONGLY_TYPED"


def precisions(builder: Any) -> list[str]:
    """Return the precisions in which this GPU is fast. All that run TensorRT 11 have these."""
    return ["fp32", "fp16", "int8"]


def allow_precisions(network: Network, asked: set[str]) -> None:
    """Do nothing, since the builder has no flags for precisions."""


def request(network: Network, plan: dict[str, Any], *, with_dla: bool) -> dict[str, float]:
    """Return no INT8 ranges, since the model's Q/DQ nodes hold them."""
    return {}
