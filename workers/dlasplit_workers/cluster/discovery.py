"""Which nodes of a running cluster are boards."""

from typing import Any, NamedTuple

RESOURCE = "board"
"""A node says that it is a board with `ray start --resources '{"board": 1}'`."""

NAME_LABEL = "dlasplit/name"
"""A node's own name, which unlike its id outlasts a restart."""


class Place(NamedTuple):
    """Room for one board on a node."""

    node_id: str
    number: int
    name: str
    address: str
    is_declared: bool


def name_of(node: dict[str, Any]) -> str:
    return str(node["Labels"].get(NAME_LABEL) or node["NodeManagerHostname"])


def places(nodes: list[dict[str, Any]], each: int = 1) -> list[Place]:
    """One for each `board` resource or, in a cluster that knows of none, `each` on every node."""
    is_declared = any(RESOURCE in n["Resources"] or NAME_LABEL in n["Labels"] for n in nodes)
    found = [
        Place(node["NodeID"], number, name_of(node), node["NodeManagerAddress"], is_declared)
        for node in nodes
        if node["Alive"]
        for number in range(int(node["Resources"].get(RESOURCE, 0)) if is_declared else each)
    ]
    return sorted(found, key=lambda place: (place.number, place.name, place.address))
