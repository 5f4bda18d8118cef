"""The engines that a deployment is made of, as the search for one sees them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from dlasplit.figures import Figures
from dlasplit.goal import Goal, broken_limits
from dlasplit.study.joint_runs import StoredSlot
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import Choice
from dlasplit_spaces.space.records import Params

Stretches = tuple[tuple[bool, float], ...]
"""For each stretch of one inference, whether it is on the DLA, and its time in ms."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Engine:
    """One model's engine with its times alone, which are predicted if it has not been built."""

    model: str
    batch: int = 1

    trial: int | None
    """Its trial in the model's study, 0 for a bundle, or `None` if it has not been built."""

    latency_ms: float
    gpu_ms: float
    subgraphs: int
    dla_share: float

    drift: float | None = None
    timing_only: bool = False
    ends_ms: float | None = None

    params: Params | None = None
    """The parameters that request it, if it has not been built."""

    baseline: Choice | None = None
    profiled: Stretches = ()

    is_usable: bool = True
    """Whether it keeps the model's limits on accuracy and its pins, and its file is still there."""

    is_barred_by_gpu_layers: bool = False
    """Whether it is unusable only because it has GPU layers, which its model forbids."""

    @property
    def dla_ms(self) -> float:
        return self.latency_ms - self.gpu_ms

    @property
    def stretches(self) -> Stretches:
        """Its stretches by its profile. Without one, each device's time is divided evenly."""
        on_gpu = False, self.gpu_ms / (self.subgraphs + 1)
        on_dla = True, self.dla_ms / max(self.subgraphs, 1)
        return self.profiled or (on_gpu, *(on_dla, on_gpu) * self.subgraphs)


class Slot(NamedTuple):
    """An engine's place in a deployment."""

    engine: Engine
    dla_core: int | None
    copies: int = 1

    def stored(self) -> StoredSlot:
        engine = self.engine
        assert engine.trial is not None
        return StoredSlot(engine.model, engine.batch, engine.trial, self.dla_core, self.copies)


Slots = tuple[Slot, ...]
"""A deployment, in the order of the scenario's models."""


def key_of(slots: Iterable[Slot]) -> frozenset[object]:
    """Return a value that is equal for deployments that differ only in their cores' numbers."""
    by_core: dict[int | None, set[tuple[Engine, int]]] = {}
    for engine, core, copies in slots:
        by_core.setdefault(core, set()).add((engine, copies))
    contents = [frozenset(engines) for engines in by_core.values()]
    return frozenset((engines, contents.count(engines)) for engines in contents)


def engine_of(
    model: str,
    trial: TrialView,
    goal: Goal,
    *,
    batch: int = 1,
    has_file: bool = True,
    timing_only: bool = False,
    ends_ms: float | None = None,
) -> Engine:
    """Return the engine of a trial that has been measured. `goal` is that of the model's study."""
    figures = trial.figures
    assert figures
    runs = groupby(trial.steps, lambda row: row.kind == "dla")
    broken = [limit.figure.name for limit in broken_limits(goal, figures)]
    is_sound = has_file and not trial.broken_pins
    return Engine(
        model=model,
        batch=batch,
        trial=trial.number,
        **times_of(figures),
        timing_only=timing_only,
        ends_ms=ends_ms,
        baseline=trial.baseline,
        profiled=tuple((on_dla, sum(row.ms for row in rows)) for on_dla, rows in runs),
        is_usable=is_sound and not broken,
        is_barred_by_gpu_layers=is_sound and broken == ["gpu_layers"],
    )


def times_of(figures: Figures) -> dict[str, Any]:
    """Return the fields of an `Engine` that follow from its figures."""
    return {
        "latency_ms": figures.latency_ms,
        "gpu_ms": figures.or_latency(figures.gpu_ms),
        "subgraphs": figures.dla_subgraphs,
        "dla_share": figures.dla_share,
        "drift": figures.drift,
    }


def undominated(engines: Sequence[Engine]) -> list[Engine]:
    """Return the engines that no other of their batch beats in GPU time, latency and subgraphs.

    An unbuilt engine must be clearly better than the built ones, and displaces none of them.
    """

    def beats(one: Engine, other: Engine) -> bool:
        if one.batch != other.batch or (one.trial is None and other.trial is not None):
            return False
        margin = 1.02 if one.trial is not None and other.trial is None else 1
        return (
            one.gpu_ms <= margin * other.gpu_ms
            and one.latency_ms <= margin * other.latency_ms
            and one.subgraphs <= other.subgraphs
        )

    kept: list[Engine] = []
    for engine in engines:
        if not any(beats(other, engine) for other in kept):
            kept = [*(other for other in kept if not beats(engine, other)), engine]
    return kept
