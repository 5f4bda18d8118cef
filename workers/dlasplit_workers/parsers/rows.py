"""Classifying a profiler's names and times as rows of the board protocol."""

import re
from collections.abc import Iterable

from dlasplit_workers.board import Row
from dlasplit_workers.parsers.borders import Borders
from dlasplit_workers.parsers.kernels import fused_groups
from dlasplit_workers.parsers.layers import EngineLayer
from dlasplit_workers.parsers.names import is_old_transfer, kernel_group
from dlasplit_workers.parsers.placement import Placement
from dlasplit_workers.parsers.profile import reattribute_dla_time
from dlasplit_workers.parsers.wiring import Wiring

_HELPER = re.compile(r"^[a-z_]+?_(before|after|of)_")  # as in `reshape_after_/fc/Gemm`


def read_rows(
    times: Iterable[tuple[str, float]], wiring: Wiring, placement: Placement
) -> tuple[Row, ...]:
    """Return a row for each profiled layer, with its kind and its nodes or its tensor."""
    layers = {layer.name: layer for layer in wiring.layers}
    borders = Borders(wiring.layers)
    unnamed = _nodes_of_unnamed_kernels(wiring, placement)
    rows = []
    for name, ms in times:
        layer = layers.get(name) or EngineLayer(name, "")
        old_transfer = borders.has_dla and is_old_transfer(name)
        # A Slice or a Cast can become a layer of kind Reformat. That is the node's own work.
        is_copy = layer.is_reformat or (layer.kind == "Reformat" and not wiring.named_by(layer))
        converted = wiring.converted_by(layer)
        if layer.on_dla:
            rows.append(Row(name, ms, "dla", placement.members.get(name, ())))
        elif is_copy or old_transfer or converted:
            crosses = old_transfer or borders.crossed_by(layer)
            tensor = next(iter(wiring.tensors(layer.inputs + layer.outputs)), converted)
            rows.append(Row(name, ms, "transfer" if crosses else "reformat", tensor=tensor))
        else:
            rows.append(
                Row(name, ms, "gpu", unnamed.get(name) or _gpu_nodes(layer, wiring, placement))
            )
    return reattribute_dla_time(rows)


def _nodes_of_unnamed_kernels(wiring: Wiring, placement: Placement) -> dict[str, tuple[str, ...]]:
    """Return the nodes of each kernel that names none.

    Such a kernel stands for the nodes of its group that no other kernel names, or else for all.
    """
    found: dict[str, tuple[str, ...]] = {}
    for group in fused_groups(wiring):
        named = {kernel.name: wiring.named_by(kernel) for kernel in group.kernels}
        claimed = {node for nodes in named.values() for node in nodes}
        members = tuple(node for name in named for node in placement.members.get(name, ()))
        rest = tuple(node for node in members if node not in claimed)
        found.update((name, rest or members) for name, nodes in named.items() if not nodes)
    return found


def _gpu_nodes(layer: EngineLayer, wiring: Wiring, placement: Placement) -> tuple[str, ...]:
    """Return a GPU layer's nodes. A node that takes several kernels is in the row of each."""
    named = wiring.named_by(layer) or wiring.names.nodes_in(_HELPER.sub("", layer.name))
    nodes = dict.fromkeys(placement.members.get(layer.name, ()) + named)
    # A log lists a fused group as one layer, where the profile has a row for each of its kernels.
    group_index = kernel_group(layer.name)
    if not nodes and group_index is not None and group_index < len(wiring.layers):
        group = wiring.layers[group_index]
        nodes = dict.fromkeys(placement.members.get(group.name, ()) if group.is_foreign else ())
    return tuple(node for node in nodes if placement.choices[node].device == "gpu")
