"""The HTML page of `check`."""

from pathlib import Path

from dlasplit.explain.records import Check
from dlasplit.pages.page import drawings, write_page
from dlasplit.pages.picture import NodePlacement, PlacedGraph
from dlasplit_spaces.graph.records import Graph


def write_check(path: Path, check: Check, graph: Graph) -> None:
    placements = {
        layer.name: NodePlacement(layer.subgraph, reason=layer.reason) for layer in check.layers
    }
    write_page(path, "check.html", check=check, drawings=drawings(PlacedGraph(graph, placements)))
