"""The most throughput of several models, for which there are too many deployments to try all."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from benchmarks.deployments.exhaustive import engines_for
from dlasplit.deployment.engines import Engine, Slot, Slots
from dlasplit.deployment.runs import cost_of, lateness_of
from dlasplit.deployment.throughput import MOST_COPIES
from dlasplit.study.scenario import Scenario
from tests.support.search.deployment_lab import run_of

_MOST_ROUNDS = 4


def least_local_cost(
    scenario: Scenario, engines: Mapping[str, Sequence[Engine]], starts: Iterable[Slots]
) -> float:
    """Return the least cost that is reached from any start, or infinity if all stay late.

    Each step tries everything that one model could have on one device, with the true times.
    """

    @functools.cache
    def score(slots: Slots, frames: int = 6) -> tuple[float, float]:
        if {slot.engine.model for slot in slots} != set(engines):
            return math.inf, math.inf
        run = run_of(scenario, slots, least_frames=frames)
        lateness = max(lateness_of(scenario, run), 1)
        return lateness, cost_of(scenario, run) if lateness == 1 else math.inf

    def improved(slots: Slots) -> Slots:
        for _, name, core in product(range(_MOST_ROUNDS), engines, (None, 0, 1)):
            rest = tuple(one for one in slots if (one.engine.model, one.dla_core) != (name, core))
            settings = product(engines_for(core, engines[name]), range(1, MOST_COPIES + 1))
            changed = [rest, *((*rest, Slot(engine, core, copies)) for engine, copies in settings)]
            # A brief run finds the likeliest, which must then be better in a full one.
            best = min((tuple(sorted(one, key=_place)) for one in changed), key=score)
            slots = min(slots, best, key=lambda one: score(one, 24))
        return slots

    return min(score(improved(start), 24)[1] for start in starts)


def _place(slot: Slot) -> tuple[str, str]:
    return slot.engine.model, str(slot.dla_core)
