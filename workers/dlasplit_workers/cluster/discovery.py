"""Finding the boards among the nodes of a running Ray cluster."""

from typing import Any, NamedTuple

RESOURCE = "board"
"""A node says that it is a board with `ray start --resources '{"board": 1}'`."""

NAME_LABEL = "dlasplit/name"
"""The label that holds a node's name, which unlike its id outlasts a restart."""


class BoardSlot(NamedTuple):
    """Room for one board on a node. Only simulated boards come several to a node."""

    node_id: str
    number: int
    """The slot's index among those of its node."""

    name: str
    address: str
    is_declared: bool
    """Whether the cluster's nodes declare their boards, so that Ray can lock each one."""


def name_of(node: dict[str, Any]) -> str:
    """Return a node's label, or its host name if it has none."""
    return str(node["Labels"].get(NAME_LABEL) or node["NodeManagerHostname"])


def board_slots(nodes: list[dict[str, Any]], per_node: int = 1) -> list[BoardSlot]:
    """Return a slot for each `board` resource of the living nodes.

    In a cluster where no node declares a board, every node gets `per_node` slots.
    """
    is_declared = any(
        RESOURCE in node["Resources"] or NAME_LABEL in node["Labels"] for node in nodes
    )
    found = [
        BoardSlot(node["NodeID"], number, name_of(node), node["NodeManagerAddress"], is_declared)
        for node in nodes
        if node["Alive"]
        for number in range(int(node["Resources"].get(RESOURCE, 0)) if is_declared else per_node)
    ]
    return sorted(found, key=lambda slot: (slot.number, slot.name, slot.address))
