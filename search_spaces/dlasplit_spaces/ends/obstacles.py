"""The nodes that stand between a model and an engine for the DLA alone, and words for them."""

from collections.abc import Mapping

from dlasplit_spaces.dla.fixes import LEAVE_ON_GPU
from dlasplit_spaces.dla.known_build_failures import RESHAPE_BESIDE_SLICE, is_reshape_beside_slice
from dlasplit_spaces.dla.rules import DlaRefusal, refusals
from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.text import first_few

MOST_SHARE = 0.01
"""The largest share of the model's multiply-accumulates that one end may have."""

END_LIMIT = f"No end is cut off that has over {MOST_SHARE:.0%} of the multiply-accumulates."

_REPLACE = "Replace it with layers that the DLA takes, or split the model there."


def refused_by(graph: Graph, target: Target, reasons: Mapping[str, str]) -> dict[str, DlaRefusal]:
    """Combine the reasons that a board gave for refusing nodes with the rules.

    A board considers each node by itself, and gives only reasons. The rules add the fixes, and the
    refusals that depend on a node's neighbours.
    """
    by_rules, refused = refusals(graph, target), {}
    for node in graph.nodes:
        if (reason := reasons.get(node.name)) is not None:
            refused[node.name] = DlaRefusal(reason, by_rules.get(node.name, DlaRefusal(reason)).fix)
        elif is_reshape_beside_slice(graph, node):
            refused[node.name] = RESHAPE_BESIDE_SLICE
    return refused


def grouped_obstacles(obstacles: Mapping[str, DlaRefusal]) -> dict[DlaRefusal, list[str]]:
    """Return the layers that each reason holds for, with a fix that does not count on the GPU."""
    layers: dict[DlaRefusal, list[str]] = {}
    for name, refusal in obstacles.items():
        fix = _REPLACE if refusal.fix == LEAVE_ON_GPU else refusal.fix
        layers.setdefault(DlaRefusal(refusal.reason, fix), []).append(name)
    return layers


def describe_obstacles(obstacles: Mapping[str, DlaRefusal]) -> str:
    """Return a sentence for each reason, with all of its layers and their fix."""
    return " ".join(
        f"{first_few(names, len(names))}: {refusal.reason.rstrip('.')}. {refusal.fix}"
        for refusal, names in grouped_obstacles(obstacles).items()
    )
