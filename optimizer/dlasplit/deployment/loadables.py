"""What can be loaded at once: the board's own limit, and those that failed loads have shown."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dlasplit.deployment.engines import Slots
from dlasplit.deployment.runs import Run
from dlasplit_workers.board import Failure, Probe


class LoadLimits(NamedTuple):
    """The most that a deployment may have. Each copy of each DLA subgraph is one loadable."""

    per_core: float
    loadables: float
    copies: float


def load_limits(probe: Probe, runs: Sequence[Run]) -> LoadLimits:
    """Blame each failed load on its loadables or else its copies, unless as many have run."""
    loaded = [run.slots for run in runs if run.figures]
    limits = LoadLimits(probe.max_subgraphs, math.inf, math.inf)
    for run in runs:
        has_failed = isinstance(run.outcome, Failure) and run.outcome.kind == "load-failed"
        cores = {slot.dla_core for slot in run.slots}
        if not has_failed or any(_loadables(run.slots, [core]) > limits.per_core for core in cores):
            continue
        if (count := _loadables(run.slots)) > max(map(_loadables, loaded), default=0):
            limits = limits._replace(loadables=min(limits.loadables, count - 1))
        elif (count := _copies(run.slots)) > max(map(_copies, loaded), default=0):
            limits = limits._replace(copies=min(limits.copies, count - 1))
    return limits


def _loadables(slots: Slots, cores: Sequence[int | None] = ()) -> int:
    """Count the loadables on some cores, or by default on all."""
    return sum(copies * one.subgraphs for one, core, copies in slots if not cores or core in cores)


def _copies(slots: Slots) -> int:
    return sum(slot.copies for slot in slots)
