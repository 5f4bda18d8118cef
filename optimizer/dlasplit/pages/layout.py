"""Where a picture's boxes and links go, in layers from top to bottom.

graphlay does the work, since its wheel needs no system library. It sees sizes alone, and never a
user's text.
"""

from dataclasses import dataclass

import graphlay

from dlasplit.pages.picture import Box, Picture

MOST_BOXES = 2000
"""Beyond this, a layout takes minutes."""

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
class Shape:
    box: Box
    x: float
    y: float
    width: int
    height: int


@dataclass(frozen=True)
class Drawing:
    shapes: list[Shape]
    paths: list[str]
    width: float
    height: float


def lay_out(picture: Picture, width: int) -> Drawing | None:
    """`width` is that of a layer's box. Gives `None` for a picture that is too large."""
    if len(picture.boxes) > MOST_BOXES:
        return None
    sizes = [_OTHER_SIZES.get(box.kind, (width, _LAYER_HEIGHT)) for box in picture.boxes]
    graph = graphlay.Graph()
    for wide, high in sizes:
        graph.node(width=wide, height=high)
    for source, target in picture.links:
        graph.edge(source, target)
    layout = graphlay.layout(graph, options=_OPTIONS)
    origin = layout.bounds["min"]

    def on_page(point: dict[str, float]) -> tuple[float, float]:
        x, y = (round(point[axis] - origin[axis] + _MARGIN, 1) for axis in "xy")
        return x, y

    shapes = []
    for box, node, (wide, high) in zip(picture.boxes, layout.nodes, sizes, strict=True):
        x, y = on_page(node["center"])
        shapes.append(Shape(box, round(x - wide / 2, 1), round(y - high / 2, 1), wide, high))
    shapes.sort(key=lambda shape: (shape.y, shape.x))
    paths = [
        "M" + " ".join(f"{x},{y}" for x, y in map(on_page, edge["points"])) for edge in layout.edges
    ]
    right, bottom = on_page(layout.bounds["max"])
    return Drawing(shapes, paths, right + _MARGIN, bottom + _MARGIN)
