"""Laying out a picture's boxes and links in layers from top to bottom.

graphlay does the work, since its wheel needs no system library. It sees only sizes, and never a
user's text.
"""

from dataclasses import dataclass

import graphlay

from dlasplit.pages.picture import Box, Picture

MOST_BOXES = 2000
"""A picture with more boxes is not drawn, since its layout would take minutes."""

_MARGIN = 8
_LAYER_HEIGHT = 38
_OTHER_SIZES = {"transfer": (136, 22), "port": (150, 36)}
_OPTIONS = {
    "direction": "topbottom",
    "effort": "fast",  # the default takes seven times as long on densely connected models
    "routing": {"style": "orthogonal"},
    "spacing": {"layer_gap": 16, "node_gap": 16, "dummy_gap": 10, "port_gap": 10, "stub": 6},
    # Spreading the ends of links along a box is slow where a box has hundreds of them.
    "tuning": {"routing": {"port_relax_rounds": 0}},
}


@dataclass(frozen=True)
class PositionedBox:
    """A box with the position of its top left corner and its size, in pixels."""

    box: Box
    x: float
    y: float
    width: int
    height: int


@dataclass(frozen=True)
class Drawing:
    """A picture that has been laid out. `paths` holds the SVG path of each link."""

    boxes: list[PositionedBox]
    paths: list[str]
    width: float
    height: float


def lay_out(picture: Picture, width: int) -> Drawing | None:
    """Lay out a picture with layer boxes of this `width`, or return `None` if it is too large."""
    if len(picture.boxes) > MOST_BOXES:
        return None
    sizes = [_OTHER_SIZES.get(box.kind, (width, _LAYER_HEIGHT)) for box in picture.boxes]
    graph = graphlay.Graph()
    for box_width, box_height in sizes:
        graph.node(width=box_width, height=box_height)
    for source, target in picture.links:
        graph.edge(source, target)
    layout = graphlay.layout(graph, options=_OPTIONS)
    origin = layout.bounds["min"]

    def on_page(point: dict[str, float]) -> tuple[float, float]:
        x, y = (round(point[axis] - origin[axis] + _MARGIN, 1) for axis in "xy")
        return x, y

    boxes = []
    for box, node, (box_width, box_height) in zip(picture.boxes, layout.nodes, sizes, strict=True):
        x, y = on_page(node["center"])
        boxes.append(
            PositionedBox(
                box,
                round(x - box_width / 2, 1),
                round(y - box_height / 2, 1),
                box_width,
                box_height,
            )
        )
    boxes.sort(key=lambda positioned: (positioned.y, positioned.x))
    paths = [
        "M" + " ".join(f"{x},{y}" for x, y in map(on_page, edge["points"])) for edge in layout.edges
    ]
    right, bottom = on_page(layout.bounds["max"])
    return Drawing(boxes, paths, right + _MARGIN, bottom + _MARGIN)
