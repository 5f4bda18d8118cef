"""Reading a built engine back from its build log, its inspector's text and its profile."""

from collections.abc import Iterable, Mapping

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Choice
from dlasplit_workers.board import Row
from dlasplit_workers.parsers.layers import read_inspector
from dlasplit_workers.parsers.log import BuildLog, with_dla_marked
from dlasplit_workers.parsers.names import Names
from dlasplit_workers.parsers.placement import Placement, read_placement
from dlasplit_workers.parsers.rows import read_rows
from dlasplit_workers.parsers.wiring import Origins, Wiring


def read_engine(
    graph: Graph,
    asked: Mapping[str, Choice],
    owners: Mapping[str, str],
    log: BuildLog,
    inspected: str,
    times: Iterable[tuple[str, float]] = (),
    origins: Origins | None = None,
) -> tuple[Wiring, Placement, tuple[Row, ...]]:
    """Return the engine's layers, the placement of each node, and the profile's rows.

    `owners` gives the node of each layer of the parsed network, and `origins` relates those of a
    typed model to the graph. If neither the inspector nor the log lists the engine's layers, the
    wiring has none and the placement means nothing.
    """
    try:
        layers = read_inspector(inspected)
    except ValueError:
        layers = tuple(log.engine)  # the inspector does not escape every character of a name
    origins = origins or Origins()
    nodes, conversions = map(Names, origins.of_layers(owners))
    wiring = Wiring(graph, nodes, with_dla_marked(layers, log), conversions, origins.tensors)
    placement = read_placement(wiring, log, asked)
    return wiring, placement, read_rows(times, wiring, placement)
