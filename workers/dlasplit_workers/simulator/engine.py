"""A simulated engine: the steps of one inference, each with its work but without a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from dlasplit_spaces.graph.fusion import POINTWISE
from dlasplit_spaces.plan import Choice, Plan, Port
from dlasplit_workers.simulator.placement import Placer, Subgraphs
from dlasplit_workers.simulator.roofline import Free, Launch, Speeds, Work
from dlasplit_workers.simulator.work import Run, conversion_work, run_work, with_sparse_weights

OUTSIDE = Choice("gpu", "fp32")
"""Where the network's inputs come from, and where its outputs go."""


class SimulatedStep(NamedTuple):
    """One step of an inference, which a profile shows as one row."""

    name: str
    kind: Literal["gpu", "dla", "transfer", "reformat"]
    works: tuple[Work, ...]
    nodes: tuple[str, ...] = ()
    tensor: str | None = None

    def ms(self, speeds: Speeds) -> float:
        return sum(work.ms(speeds) for work in self.works)


@dataclass(frozen=True)
class SimulatedEngine:
    """A plan as the simulated builder realises it."""

    placement: Mapping[str, Choice]
    subgraphs: Subgraphs
    steps: tuple[SimulatedStep, ...]
    """The steps in the order of execution. No two overlap."""


class Builder:
    """A builder of simulated engines for one graph, which caches the work of each piece."""

    def __init__(self, placer: Placer) -> None:
        self.placer = placer
        self._graph = graph = placer.graph
        self._reads = {node.name: graph.activations(node) for node in graph.nodes}
        self._runs: dict[tuple[tuple[str, ...], Choice], Work] = {}
        self._conversions: dict[tuple[str, Choice, Choice], Work] = {}

    def run_work(self, run: Run, choice: Choice) -> Work:
        key = tuple(node.name for node in run), choice
        if key not in self._runs:
            self._runs[key] = run_work(self._graph, self.placer.target, run, choice)
        return self._runs[key]

    def conversion_work(self, tensor: str, old: Choice, new: Choice) -> Work:
        key = tensor, old, new
        if key not in self._conversions:
            self._conversions[key] = conversion_work(self._graph, self.placer.target, *key)
        return self._conversions[key]

    def build(self, plan: Plan) -> SimulatedEngine:
        placement, subgraphs = self.placer.place(plan)
        layers = self._layers(placement, subgraphs, plan.options.sparse_weights)
        port_choices = {port.tensor: self._port_choice(port, placement) for port in plan.options.io}
        return SimulatedEngine(
            placement, subgraphs, tuple(self._with_conversions(layers, placement, port_choices))
        )

    def _port_choice(self, port: Port, placement: Mapping[str, Choice]) -> Choice:
        """Return the choice that reads or writes a port with no conversion."""
        writer = self._graph.producer.get(port.tensor)
        nodes = (writer,) if writer else self._graph.readers[port.tensor]
        is_on_dla = port.format != "linear" and placement[nodes[0].name].device == "dla"
        return Choice("dla" if is_on_dla else "gpu", port.type)

    def _layers(
        self, placement: Mapping[str, Choice], subgraphs: Subgraphs, is_sparse: bool
    ) -> Iterator[SimulatedStep]:
        """Yield the engine's layers in order: each subgraph, then the GPU layers that need it."""
        stage = {name: index for index, names in enumerate(subgraphs, 1) for name in names}
        inside: list[list[Work]] = [[Launch()] for _ in subgraphs]
        after: list[list[SimulatedStep]] = [[] for _ in range(len(subgraphs) + 1)]
        for run, choice in self._pieces(placement):
            work, names = self.run_work(run, choice), tuple(node.name for node in run)
            if is_sparse and names[0] in self._graph.sparse:
                work = with_sparse_weights(self._graph, run, work)
            if choice.device == "dla":
                inside[stage[names[0]] - 1].append(work)
                continue
            read = (
                self._graph.producer.get(tensor) for name in names for tensor in self._reads[name]
            )
            ready = max((stage.get(node.name, 0) for node in read if node), default=0)
            stage.update(dict.fromkeys(names, ready))
            after[ready].append(SimulatedStep(_kernel_name(run), "gpu", (work,), names))
        yield from after[0]
        for names, works, waiting in zip(subgraphs, inside, after[1:], strict=True):
            yield SimulatedStep(_subgraph_name(names), "dla", tuple(works), names)
            yield from waiting

    def _pieces(self, placement: Mapping[str, Choice]) -> Iterator[tuple[Run, Choice]]:
        """Yield the fused runs, each cut wherever the choice changes within it."""
        for run in self.placer.runs:
            for choice, nodes in groupby(run, lambda node: placement[node.name]):
                yield tuple(nodes), choice

    def _with_conversions(
        self,
        layers: Iterator[SimulatedStep],
        placement: Mapping[str, Choice],
        port_choices: Mapping[str, Choice],
    ) -> Iterator[SimulatedStep]:
        """Yield the layers, with one conversion of a tensor for each choice that reads it.

        A conversion comes just before its first reader.
        """
        graph = self._graph
        written = {tensor: placement[node.name] for tensor, node in graph.producer.items()}
        written.update((tensor, port_choices.get(tensor, OUTSIDE)) for tensor in graph.inputs)
        available = set(written.items())

        def convert(
            wanted: list[tuple[str, Choice]], side: str, layer: str
        ) -> Iterator[SimulatedStep]:
            missing = [pair for pair in dict.fromkeys(wanted) if pair not in available]
            available.update(missing)
            for index, (tensor, new) in enumerate(missing):
                old = written[tensor]
                if not isinstance(work := self.conversion_work(tensor, old, new), Free):
                    name = f"Reformatting CopyNode for {side} Tensor {index} to {layer}"
                    yield SimulatedStep(name, _conversion_kind(old, new), (work,), tensor=tensor)

        for layer in layers:
            inputs = [
                (tensor, placement[name]) for name in layer.nodes for tensor in self._reads[name]
            ]
            for step in convert(inputs, "Input", layer.name):
                if step.kind == "dla":  # the DLA changes precision itself, in no row of its own
                    layer = layer._replace(works=layer.works + step.works)
                else:
                    yield step
            yield layer
            results = (tensor for name in layer.nodes for tensor in graph.named[name].outputs)
            outputs = [
                (tensor, port_choices.get(tensor, OUTSIDE))
                for tensor in results
                if tensor in graph.outputs
            ]
            yield from convert(outputs, "Output", layer.name)


def _conversion_kind(old: Choice, new: Choice) -> Literal["dla", "transfer", "reformat"]:
    if old.device != new.device:
        return "transfer"
    return "dla" if new.device == "dla" else "reformat"


def _kernel_name(run: Run) -> str:
    names = [node.name for node in run]
    return f"PWN({', '.join(names)})" if run[0].op in POINTWISE else " + ".join(names)


def _subgraph_name(names: tuple[str, ...]) -> str:
    span = names[0] if len(names) == 1 else f"{names[0]}...{names[-1]}"
    return f"{{ForeignNode[{span}]}}"
