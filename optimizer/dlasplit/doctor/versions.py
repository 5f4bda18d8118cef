"""The versions that all nodes of a cluster must share."""

import platform
from importlib.metadata import PackageNotFoundError, version

from dlasplit_workers.release import release


def versions() -> dict[str, str]:
    """Return this installation's versions of dlasplit, Ray and Python."""
    try:
        ray = version("ray")
    except PackageNotFoundError:
        ray = "missing"
    return {"dlasplit": release(), "ray": ray, "python": platform.python_version()}
