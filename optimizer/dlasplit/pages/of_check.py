"""The page of a checked model."""

from pathlib import Path

from dlasplit.explain.records import Check
from dlasplit.pages.page import drawings, write_page
from dlasplit.pages.picture import NodePlacement, Placed
from dlasplit_spaces.graph.records import Graph


def write_check(path: Path, check: Check, graph: Graph) -> None:
    seats = {
        layer.name: NodePlacement(layer.subgraph, reason=layer.reason) for layer in check.layers
    }
    write_page(path, "check.html", check=check, drawings=drawings(Placed(graph, seats)))
