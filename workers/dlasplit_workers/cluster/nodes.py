"""Choosing the nodes of a running cluster that serve as boards."""

import itertools
from typing import Any

import ray

from dlasplit_spaces.errors import RunError
from dlasplit_workers.cluster.remote import RemoteBoard
from dlasplit_workers.specs import LOCAL

RESOURCE = "board"
"""A node says that it is a board with `ray start --resources '{"board": 1}'`."""


def cluster_boards(spec: str, most: int | None) -> dict[str, RemoteBoard]:
    """A board for each free `board` resource or, where no node declares one, for each node."""
    nodes = [node for node in ray.nodes() if node["Alive"]]
    if any(RESOURCE in node["Resources"] for node in nodes):
        free = ray._private.state.available_resources_per_node()
        places = [n for n in nodes for _ in range(int(free.get(n["NodeID"], {}).get(RESOURCE, 0)))]
        if not places:
            raise RunError("Every board of the cluster is in use. Try again when a search ends.")
    elif most and spec != LOCAL:
        places = list(itertools.islice(itertools.cycle(nodes), most))
    else:
        places = nodes
    boards: dict[str, RemoteBoard] = {}
    for node in places[:most]:
        host = node["NodeManagerHostname"]
        names = (host if n == 1 else f"{host}-{n}" for n in itertools.count(1))
        boards[next(name for name in names if name not in boards)] = _board_on(node, spec)
    return boards


def _board_on(node: dict[str, Any], spec: str) -> RemoteBoard:
    # A label chooses the node but excludes nobody. The resource keeps other searches away.
    claim = {RESOURCE: 1} if RESOURCE in node["Resources"] else {}
    return RemoteBoard(spec, {}, label_selector={"ray.io/node-id": node["NodeID"]}, resources=claim)
