"""The true, noise-free costs behind a simulated board. A search must never see them.

They are separable, so a benchmark can solve for the best plan. Take a plan that gives one choice
to each of `runs` and keeps within the subgraph cap, and replace each choice by the one `granted`.
Its latency is then exactly the sum of

- `run_ms` for each run,
- `conversion_ms` for each distinct pair of a tensor and a reader's choice, where the network's
  inputs are written, and its outputs read, by `OUTSIDE`,
- `subgraph_ms` for each DLA subgraph.

GPU time is that of the GPU's runs and of all conversions but those from DLA to DLA. Transfer time
is that of the conversions between devices.
"""

from typing import NamedTuple

from dlasplit_spaces.plan import Choice, Plan
from dlasplit_workers.simulator.engine import OUTSIDE, Builder, SimulatedEngine
from dlasplit_workers.simulator.placement import Placer
from dlasplit_workers.simulator.roofline import Speeds
from dlasplit_workers.simulator.work import Run

__all__ = ["OUTSIDE", "Costs", "Totals"]


class Totals(NamedTuple):
    """The noise-free figures of one simulated engine."""

    latency_ms: float
    gpu_ms: float
    transfer_ms: float

    @classmethod
    def of(cls, engine: SimulatedEngine, speeds: Speeds) -> "Totals":
        times = [(step.kind, step.ms(speeds)) for step in engine.steps]
        return cls(
            latency_ms=sum(ms for _, ms in times),
            gpu_ms=sum(ms for kind, ms in times if kind != "dla"),
            transfer_ms=sum(ms for kind, ms in times if kind == "transfer"),
        )


class Costs:
    """The costs of one graph on one board. `SimulatedBoard.costs` makes them."""

    def __init__(self, placer: Placer, speeds: Speeds) -> None:
        self.speeds = speeds
        self.runs = placer.runs
        self.refusals = placer.refusals
        self.late_refusals = placer.late_refusals
        self.max_subgraphs = placer.target.max_subgraphs
        self.subgraph_ms = speeds.dla_subgraph_ms
        self._builder = Builder(placer)

    def granted(self, run: Run, asked: Choice) -> Choice:
        """Return the choice that a run really gets, after refusals and where INT8 is missing."""
        return self._builder.placer.granted(run[0].name, asked)

    def run_ms(self, run: Run, choice: Choice) -> float:
        return self._builder.run_work(run, choice).ms(self.speeds)

    def conversion_ms(self, tensor: str, written: Choice, read: Choice) -> float:
        return self._builder.conversion_work(tensor, written, read).ms(self.speeds)

    def engine(self, plan: Plan) -> SimulatedEngine:
        return self._builder.build(plan)

    def totals(self, plan: Plan) -> Totals:
        """Return the figures of any plan, even one that cuts through runs or exceeds the cap."""
        return Totals.of(self.engine(plan), self.speeds)
