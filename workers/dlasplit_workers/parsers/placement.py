"""Reading back where each node of a graph really runs in a built engine."""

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
"""Operators that the builder can remove, so that they appear in no list of layers."""


@dataclass(frozen=True)
class Placement:
    """The device and precision of each node in a built engine, and how certain they are."""

    choices: Mapping[str, Choice]
    """The choice of every node. A node that the builder erased has the precision of its data."""

    subgraphs: tuple[tuple[str, ...], ...]
    members: Mapping[str, tuple[str, ...]]
    """The nodes of each engine layer that has any, by the layer's name."""

    dla_inferred: bool
    """Whether the log lacked the DLA's own lists, so that its nodes were found by elimination."""

    precision_inferred: frozenset[str]
    """The nodes that compute, and whose precision is only taken from the layers around them."""

    @property
    def inferred(self) -> bool:
        """Whether any device or precision was inferred rather than read back."""
        return self.dla_inferred or bool(self.precision_inferred)


@dataclass(frozen=True)
class _Location:
    """The engine layer that runs a node, and the node's precision there if it is known."""

    layer: EngineLayer
    precision: Precision | None
    is_precision_inferred: bool = False


def read_placement(
    wiring: Wiring, log: BuildLog, asked: Mapping[str, Choice] | None = None
) -> Placement:
    """Return each node's placement. `asked` is used only if the DLA's nodes must be inferred."""
    graph = wiring.graph
    dla_layers = [layer for layer in wiring.layers if layer.on_dla]
    inferred = not all(log.dla_blocks.get(layer.name) for layer in dla_layers)
    locations = {} if inferred else _listed_on_dla(wiring, log)
    _locate_on_gpu(wiring, locations)
    for group in fused_groups(wiring):
        _locate_in_group(wiring, group, locations)
    if inferred:
        _infer_dla(wiring, log, asked or {}, locations)
    else:
        _locate_erased_inside(graph, locations)

    members: dict[str, list[str]] = {}
    choices: dict[str, Choice] = {}
    precision_inferred = set()
    for node in graph.nodes:
        location = locations.get(node.name)
        is_read = location and location.precision and not location.is_precision_inferred
        if not is_read and _has_own_precision(graph, node):
            precision_inferred.add(node.name)
        if location:
            members.setdefault(location.layer.name, []).append(node.name)
        precision = (location and location.precision) or _neighbouring_precision(
            graph, node, choices, locations
        )
        if location and location.layer.on_dla:
            choices[node.name] = Choice("dla", "int8" if precision == "int8" else "fp16")
        else:
            choices[node.name] = Choice("gpu", precision)
    nodes = {name: tuple(names) for name, names in members.items()}
    subgraphs = tuple(nodes.get(layer.name, ()) for layer in dla_layers)
    return Placement(choices, subgraphs, nodes, inferred, frozenset(precision_inferred))


def with_enforced_types(placement: Placement, typed: Mapping[str, Choice]) -> Placement:
    """Correct a strongly typed engine's precisions by the types that its model gave each node.

    TensorRT must keep those, though a kernel that takes in a Cast reads another type. Only whether
    it fused the Q/DQ nodes, and so computes in INT8, is left for the engine to tell.
    """
    choices = {}
    for name, found in placement.choices.items():
        precision = typed[name].precision
        if precision == "int8" and found.precision != "int8":
            precision = "fp16"
        choices[name] = found._replace(precision=precision)
    unsure = frozenset(n for n in placement.precision_inferred if typed[n].precision == "int8")
    return replace(placement, choices=choices, precision_inferred=unsure)


def _has_own_precision(graph: Graph, node: Node) -> bool:
    """Return whether a node computes floats. One that only moves data has no precision to read."""
    return node.op not in ERASABLE and any(graph.tensors[name].is_float for name in node.outputs)


def _listed_on_dla(wiring: Wiring, log: BuildLog) -> dict[str, _Location]:
    """Locate the nodes that a verbose log lists inside each DLA subgraph."""
    return {
        node: _Location(layer, precision)
        for layer in wiring.layers
        if layer.on_dla
        for name, precision in log.dla_blocks[layer.name].items()
        for node in wiring.names.nodes_in(name)
    }


def _locate_on_gpu(wiring: Wiring, locations: dict[str, _Location]) -> None:
    """Locate the nodes of the GPU's layers.

    A layer computes in the type of its first input, and may convert what it writes.
    """
    # A node may be in the metadata of several fused kernels. The one that bears its name does its
    # work, and the generated ones around that only convert and move its tensors.
    kernels = [layer for layer in wiring.layers if layer.is_kernel]
    named = [(kernel, wiring.names.nodes_in(kernel.name)) for kernel in kernels]
    kernels.sort(key=lambda kernel: kernel.kind == "kgen")
    for kernel, in_kernel in named + [(kernel, wiring.named_by(kernel)) for kernel in kernels]:
        for node in in_kernel:
            locations.setdefault(node, _Location(kernel, kernel_precision(kernel)))
    layers = [layer for layer in wiring.layers if not layer.on_dla and not layer.is_kernel]
    for layer in sorted(layers, key=lambda layer: (layer.is_foreign, layer.kind == "NoOp")):
        ports = [port.precision for port in layer.inputs + layer.outputs if port.precision]
        if layer.is_foreign:
            # A fused group converts its own inputs, so only its narrowest port tells anything.
            ports.sort(key=BYTES_PER_ELEMENT.__getitem__)
        nodes = wiring.enclosed_by(layer, locations) if layer.is_foreign else wiring.named_by(layer)
        for node in nodes:
            locations.setdefault(node, _Location(layer, ports[0] if ports else None))


def _locate_in_group(wiring: Wiring, group: FusedGroup, locations: dict[str, _Location]) -> None:
    """Locate the nodes of a fused group that none of its kernels names."""
    own = {kernel.name for kernel in group.kernels}
    elsewhere = {node for node, location in locations.items() if location.layer.name not in own}
    working = [kernel for kernel in group.kernels if not wiring.converted_by(kernel)]
    if not working:
        return
    kernel = next((member for member in working if not wiring.named_by(member)), working[0])
    precisions = group.precisions
    narrowest = min(precisions, key=BYTES_PER_ELEMENT.__getitem__, default=None)
    for node in wiring.enclosed_by(group.whole, elsewhere | wiring.dla_ends):
        locations.setdefault(
            node, _Location(kernel, narrowest, is_precision_inferred=len(precisions) > 1)
        )


def _locate_erased_inside(graph: Graph, locations: dict[str, _Location]) -> None:
    """Locate in a DLA subgraph each unlisted node that lies between two of its nodes."""
    upstream = dict(locations)
    erased = [node for node in graph.nodes if node.name not in locations]
    for node in erased:
        sources = [upstream.get(name) for name in _sources(graph, node)]
        first = sources[0] if sources else None
        if first and all(source and source.layer is first.layer for source in sources):
            upstream[node.name] = first
    for node in reversed(erased):
        location = upstream.get(node.name)
        if location and location.layer.on_dla:
            readers = _located_readers(graph, node, locations)
            if any(reader.layer is location.layer for reader in readers):
                locations[node.name] = replace(location, is_precision_inferred=True)


def _infer_dla(
    wiring: Wiring, log: BuildLog, asked: Mapping[str, Choice], locations: dict[str, _Location]
) -> None:
    """Locate on the DLA the nodes that the GPU's lists lack, by following subgraphs' tensors."""
    graph = wiring.graph
    taken = {node for name in log.gpu_layers + log.moved for node in wiring.names.nodes_in(name)}
    taken.update(locations, (node for node, choice in asked.items() if choice.device == "gpu"))
    subgraph_of: dict[str, EngineLayer] = {}
    subgraph_reading: dict[str, EngineLayer] = {}
    for layer in wiring.layers:
        if layer.on_dla:
            enclosed = wiring.enclosed_by(layer, taken)
            subgraph_of.update(dict.fromkeys(enclosed, layer))
            taken |= enclosed
            subgraph_reading = dict.fromkeys(wiring.tensors(layer.inputs), layer) | subgraph_reading
    # Tracing fails where TensorRT renamed an output, as when it is written into a Concat's.
    for node in graph.nodes:
        if node.name not in taken and node.op not in ERASABLE:
            near = [
                subgraph_reading[tensor]
                for tensor in graph.activations(node)
                if tensor in subgraph_reading
            ]
            near += [subgraph_of[name] for name in _sources(graph, node) if name in subgraph_of]
            if near:
                subgraph_of[node.name] = near[0]
    requests: dict[str, set[Precision]] = {}
    for name in subgraph_of.keys() & asked.keys():
        requests.setdefault(subgraph_of[name].name, set()).add(asked[name].precision)
    for name, layer in subgraph_of.items():
        # Only a subgraph's I/O precisions are reported. If they or the requests differ among
        # themselves, the request is taken.
        borders = {port.precision for port in layer.inputs + layer.outputs}
        if len(borders) == 1 and len(requests.get(layer.name, ())) <= 1:
            locations[name] = _Location(layer, borders.pop())
        else:
            locations[name] = _Location(layer, asked[name].precision if name in asked else "fp16")


def _neighbouring_precision(
    graph: Graph, node: Node, choices: Mapping[str, Choice], locations: Mapping[str, _Location]
) -> Precision:
    """Return the precision of the node before, or of the next if this reads the model's input."""
    if sources := _sources(graph, node):
        return choices[sources[0]].precision
    readers = _located_readers(graph, node, locations)
    return next((reader.precision for reader in readers if reader.precision), "fp32")


def _located_readers(
    graph: Graph, node: Node, locations: Mapping[str, _Location]
) -> list[_Location]:
    """Return the locations, as far as they are known, of the nodes that read this one."""
    readers = (reader.name for tensor in node.outputs for reader in graph.readers[tensor])
    return [locations[name] for name in readers if name in locations]


def _sources(graph: Graph, node: Node) -> list[str]:
    return [
        graph.producer[tensor].name
        for tensor in graph.activations(node)
        if tensor in graph.producer
    ]
