"""Pairing each usable published figure with the simulated work that it timed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Choice
from dlasplit_workers.simulator.engine import Builder, SimulatedStep
from dlasplit_workers.simulator.placement import Placer
from dlasplit_workers.simulator.roofline import Speeds, Work
from tests.support.simulator_fit import detectors, setups
from tests.support.simulator_fit.published import PublishedFigure, reason_unusable

_WHOLE = (
    *("compute_mean", "compute_median", "latency_median", "latency_python"),
    *("profile_total", "throughput"),
)

# Words in a profile row's notes, and a node of the simulated subgraph that stands for it.
_SUBGRAPHS = {
    "/model.0/conv/Conv": detectors.YOLO11_FIRST,
    "attn/Transpose_1": detectors.YOLO11_MAP,
    "/model.23/Concat_2": detectors.YOLO11_HEAD,
}
# The notes of a row that copies a tensor, and the node that writes the tensor.
_COPIES = {
    "attention scores": detectors.YOLO11_SCORES,
    "input 1 of attn/MatMul_1": detectors.YOLO11_MAP,
}


@dataclass(frozen=True)
class Observation:
    """A published timing, and the simulated work that should take that long."""

    figure: PublishedFigure
    family: str
    clocks: setups.Clocks
    works: Mapping[Work, int]
    macs: Mapping[Choice, int]
    """The whole network's arithmetic, by where it runs."""

    @property
    def is_whole(self) -> bool:
        """Whether it times an inference, and not some rows of a profile."""
        return self.figure.metric in _WHOLE

    def simulated_ms(self, speeds: Speeds) -> float:
        return sum(
            count * work.ms(speeds) / self.clocks.of(work) for work, count in self.works.items()
        )


def observe(
    figures: Iterable[PublishedFigure],
) -> tuple[list[Observation], dict[str, list[PublishedFigure]]]:
    """Return the observations, and the unused figures by the reason that they are unused."""
    used, unused = [], defaultdict(list)
    for figure in figures:
        result = reason_unusable(figure) or _observe(figure)
        if isinstance(result, str):
            unused[result].append(figure)
        else:
            used.append(result)
    return used, dict(unused)


def _observe(figure: PublishedFigure) -> Observation | str:
    """Return a figure's observation, or the reason that it gives none."""
    network = setups.network(figure.model, figure.shape)
    if network is None:
        return "a model that is not written down here"
    graph = network.graph
    engine = Builder(Placer(graph, setups.target_of(figure))).build(setups.plan_of(figure, graph))
    steps = _timed_steps(figure, graph, list(engine.steps))
    if not steps:
        return "a profile row with no match in the simulated engine"
    macs = Counter[Choice]()
    for node in graph.nodes:
        macs[engine.placement[node.name]] += node.macs
    works = Counter(work for step in steps for work in step.works)
    return Observation(figure, network.family, setups.clocks_of(figure), works, macs)


def _timed_steps(
    figure: PublishedFigure, graph: Graph, steps: list[SimulatedStep]
) -> list[SimulatedStep]:
    """Return the steps of the simulated engine that a figure covers, or none if none match."""
    metric, notes = figure.metric, figure.notes
    if figure.device_or_split == "DLA only":
        return [step for step in steps if step.kind == "dla"]
    if metric == "throughput" or figure.model == "YOLOv5s":
        # These engines read and write the device's own formats, so nothing is converted.
        return [step for step in steps if step.tensor not in (*graph.inputs, *graph.outputs)]
    if metric in _WHOLE:
        return steps
    if metric == "group_time":
        first, last = map(int, re.findall(r"\d+", notes))
        names = list(graph.named)[first : last + 1]
        return [step for step in steps if step.nodes and step.nodes[-1] in names]
    if metric == "reformat_total":
        return [step for step in steps if step.tensor]
    if metric == "dla_subgraph_time":
        names = [name for words, name in _SUBGRAPHS.items() if words in notes]
        return [step for step in steps if set(names) & set(step.nodes)]
    if notes in _COPIES:
        return [step for step in steps if step.tensor in graph.named[_COPIES[notes]].outputs]
    entry = next(index for index, step in enumerate(steps) if step.kind == "dla")
    if metric == "dla_wait_plus_reformat_out":
        return [step for step in steps[entry:] if step.kind in ("dla", "transfer")]
    if metric == "reformat_into_dla" and notes in ("", "network input"):
        return [step for step in steps[:entry] if step.kind == "transfer"]
    return []
