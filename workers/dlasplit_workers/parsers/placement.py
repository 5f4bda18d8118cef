"""Where each node of a graph really runs in a built engine."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dlasplit_spaces.graph.fusion import SHUFFLES
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.plan import BYTES_PER_ELEMENT, Choice, Precision
from dlasplit_workers.parsers.kernels import FusedGroup, fused_groups, kernel_precision
from dlasplit_workers.parsers.layers import EngineLayer
from dlasplit_workers.parsers.log import BuildLog
from dlasplit_workers.parsers.wiring import Wiring

ERASABLE = SHUFFLES | {"Concat", "Split", "Slice", "Dropout", "Cast"}
"""Operators that the builder can do away with, so that no list has them."""


@dataclass(frozen=True)
class Placement:
    choices: Mapping[str, Choice]
    """For every node. One that the builder erased has the precision of the data it hands on."""

    subgraphs: tuple[tuple[str, ...], ...]
    members: Mapping[str, tuple[str, ...]]
    """The nodes of each engine layer that has any, by the layer's name."""

    dla_inferred: bool
    """Whether the log lacked the DLA's own lists, so that its nodes are those left over."""

    precision_inferred: frozenset[str]
    """The nodes that compute, and whose precision is only taken from the layers around them."""

    @property
    def inferred(self) -> bool:
        """Whether any device or precision was worked out rather than read back."""
        return self.dla_inferred or bool(self.precision_inferred)


@dataclass(frozen=True)
class _Seat:
    layer: EngineLayer
    precision: Precision | None
    is_precision_inferred: bool = False


def read_placement(
    wiring: Wiring, log: BuildLog, asked: Mapping[str, Choice] | None = None
) -> Placement:
    """`asked` is used only where the DLA's nodes have to be inferred."""
    graph = wiring.graph
    dla_layers = [layer for layer in wiring.layers if layer.on_dla]
    inferred = not all(log.dla_blocks.get(layer.name) for layer in dla_layers)
    seats = {} if inferred else _listed_on_dla(wiring, log)
    _seat_on_gpu(wiring, seats)
    for group in fused_groups(wiring):
        _seat_in_group(wiring, group, seats)
    if inferred:
        _infer_dla(wiring, log, asked or {}, seats)
    else:
        _seat_erased_inside(graph, seats)

    members: dict[str, list[str]] = {}
    choices: dict[str, Choice] = {}
    precision_inferred = set()
    for node in graph.nodes:
        seat = seats.get(node.name)
        is_read = seat and seat.precision and not seat.is_precision_inferred
        if not is_read and _has_own_precision(graph, node):
            precision_inferred.add(node.name)
        if seat:
            members.setdefault(seat.layer.name, []).append(node.name)
        precision = (seat and seat.precision) or _handed_on(graph, node, choices, seats)
        if seat and seat.layer.on_dla:
            choices[node.name] = Choice("dla", "int8" if precision == "int8" else "fp16")
        else:
            choices[node.name] = Choice("gpu", precision)
    nodes = {name: tuple(names) for name, names in members.items()}
    subgraphs = tuple(nodes.get(layer.name, ()) for layer in dla_layers)
    return Placement(choices, subgraphs, nodes, inferred, frozenset(precision_inferred))


def _has_own_precision(graph: Graph, node: Node) -> bool:
    """A node that only moves data, or that gives integers or a mask, has none to read back."""
    return node.op not in ERASABLE and any(graph.tensors[name].is_float for name in node.outputs)


def _listed_on_dla(wiring: Wiring, log: BuildLog) -> dict[str, _Seat]:
    return {
        node: _Seat(layer, precision)
        for layer in wiring.layers
        if layer.on_dla
        for name, precision in log.dla_blocks[layer.name].items()
        for node in wiring.names.nodes_in(name)
    }


def _seat_on_gpu(wiring: Wiring, seats: dict[str, _Seat]) -> None:
    """A kernel computes in the type of its first input, and may convert what it writes."""
    # A node may be in the metadata of several fused kernels. The one that bears its name does its
    # work, and the generated ones around that only convert and move its tensors.
    kernels = [layer for layer in wiring.layers if layer.is_kernel]
    named = [(kernel, wiring.names.nodes_in(kernel.name)) for kernel in kernels]
    kernels.sort(key=lambda kernel: kernel.kind == "kgen")
    for kernel, in_kernel in named + [(kernel, wiring.named_by(kernel)) for kernel in kernels]:
        for node in in_kernel:
            seats.setdefault(node, _Seat(kernel, kernel_precision(kernel)))
    layers = [layer for layer in wiring.layers if not layer.on_dla and not layer.is_kernel]
    for layer in sorted(layers, key=lambda layer: (layer.is_foreign, layer.kind == "NoOp")):
        ports = [port.precision for port in layer.inputs + layer.outputs if port.precision]
        if layer.is_foreign:
            # A fused group converts its own inputs, so only its narrowest port tells anything.
            ports.sort(key=BYTES_PER_ELEMENT.__getitem__)
        nodes = wiring.enclosed_by(layer, seats) if layer.is_foreign else wiring.named_by(layer)
        for node in nodes:
            seats.setdefault(node, _Seat(layer, ports[0] if ports else None))


def _seat_in_group(wiring: Wiring, group: FusedGroup, seats: dict[str, _Seat]) -> None:
    """Place the nodes of a fused group that none of its kernels names."""
    own = {kernel.name for kernel in group.kernels}
    elsewhere = {node for node, seat in seats.items() if seat.layer.name not in own}
    kernel = next((k for k in group.kernels if not wiring.named_by(k)), group.kernels[0])
    precisions = group.precisions
    narrowest = min(precisions, key=BYTES_PER_ELEMENT.__getitem__, default=None)
    for node in wiring.enclosed_by(group.whole, elsewhere | wiring.dla_ends):
        seats.setdefault(node, _Seat(kernel, narrowest, is_precision_inferred=len(precisions) > 1))


def _seat_erased_inside(graph: Graph, seats: dict[str, _Seat]) -> None:
    """A node that no list has, between two nodes of one DLA subgraph, belongs to it."""
    upstream = dict(seats)
    erased = [node for node in graph.nodes if node.name not in seats]
    for node in erased:
        sources = [upstream.get(name) for name in _sources(graph, node)]
        if sources and (first := sources[0]) and all(s and s.layer is first.layer for s in sources):
            upstream[node.name] = first
    for node in reversed(erased):
        seat = upstream.get(node.name)
        readers = (seats.get(reader.name) for t in node.outputs for reader in graph.readers[t])
        if seat and seat.layer.on_dla and any(r and r.layer is seat.layer for r in readers):
            seats[node.name] = replace(seat, is_precision_inferred=True)


def _infer_dla(
    wiring: Wiring, log: BuildLog, asked: Mapping[str, Choice], seats: dict[str, _Seat]
) -> None:
    """The network minus the GPU's lists, shared out by following each subgraph's tensors."""
    graph = wiring.graph
    taken = {node for name in log.gpu_layers + log.moved for node in wiring.names.nodes_in(name)}
    taken.update(seats, (node for node, choice in asked.items() if choice.device == "gpu"))
    home: dict[str, EngineLayer] = {}
    entered: dict[str, EngineLayer] = {}
    for layer in wiring.layers:
        if layer.on_dla:
            enclosed = wiring.enclosed_by(layer, taken)
            home.update(dict.fromkeys(enclosed, layer))
            taken |= enclosed
            entered = dict.fromkeys(wiring.tensors(layer.inputs), layer) | entered
    # The trail breaks where an output has lost its name, as when it is written into a Concat's.
    for node in graph.nodes:
        if node.name not in taken and node.op not in ERASABLE:
            near = [entered[t] for t in graph.activations(node) if t in entered]
            near += [home[name] for name in _sources(graph, node) if name in home]
            if near:
                home[node.name] = near[0]
    requests: dict[str, set[Precision]] = {}
    for name in home.keys() & asked.keys():
        requests.setdefault(home[name].name, set()).add(asked[name].precision)
    for name, layer in home.items():
        # Only the borders can be seen. Where they or the requests differ, take the request.
        borders = {port.precision for port in layer.inputs + layer.outputs}
        if len(borders) == 1 and len(requests.get(layer.name, ())) <= 1:
            seats[name] = _Seat(layer, borders.pop())
        else:
            seats[name] = _Seat(layer, asked[name].precision if name in asked else "fp16")


def _handed_on(
    graph: Graph, node: Node, choices: Mapping[str, Choice], seats: Mapping[str, _Seat]
) -> Precision:
    """The precision of the node before, or for one that reads the model's input, the next's."""
    for name in _sources(graph, node):
        return choices[name].precision
    readers = (seats.get(reader.name) for t in node.outputs for reader in graph.readers[t])
    return next((seat.precision for seat in readers if seat and seat.precision), "fp32")


def _sources(graph: Graph, node: Node) -> list[str]:
    return [graph.producer[t].name for t in graph.activations(node) if t in graph.producer]
