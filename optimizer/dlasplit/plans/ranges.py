"""Naming the ends of a range of layers, in a way that holds for the next export of the model.

An end is a layer's name, a PyTorch module, or `MODULE#N` for the Nth layer that is directly in that
module. The last is written for layers that an exporter has numbered, since those numbers change.
"""

import re
from collections import Counter

from dlasplit_spaces.graph.records import Graph

_NUMBERED = re.compile(r"node_.*|[A-Za-z]+_\d+")


def labels_of(graph: Graph) -> dict[str, str]:
    """Return what to write for each node."""
    return {
        name: label if label and _NUMBERED.fullmatch(name) else name
        for name, label in _module_labels(graph).items()
    }


def ends_in(graph: Graph) -> dict[str, tuple[int, int]]:
    """Return all that can end a range, with the positions of the first and the last node in it."""
    positions = {name: number for number, name in enumerate(graph.named)}
    ends: dict[str, tuple[int, int]] = {}
    for number, node in enumerate(graph.nodes):
        path = node.module.split(".") if node.module else []
        for module in (".".join(path[:end]) for end in range(1, len(path) + 1)):
            ends[module] = ends.get(module, (number,))[0], number
    for changed in graph.changed:
        if numbers := [positions[name] for name in changed.parts if name in positions]:
            ends[changed.name] = min(numbers), max(numbers)
    for name, label in _module_labels(graph).items():
        ends[label or name] = positions[name], positions[name]
    return ends | {name: (number, number) for name, number in positions.items()}


def _module_labels(graph: Graph) -> dict[str, str | None]:
    seen: Counter[str] = Counter()
    labels = {}
    for node in graph.nodes:
        seen[node.module] += 1
        labels[node.name] = f"{node.module}#{seen[node.module]}" if node.module else None
    return labels
