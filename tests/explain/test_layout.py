"""The layout of any picture, odd ones included."""

import itertools

from hypothesis import example, given
from hypothesis import strategies as st

from dlasplit.pages.layout import lay_out
from dlasplit.pages.picture import Box, Picture


def picture_of(kinds, links):
    return Picture([Box(kind, str(at), "") for at, kind in enumerate(kinds)], links)


@st.composite
def pictures(draw):
    """They may have cycles, as an overview can, and boxes that are linked to nothing."""
    kinds = draw(st.lists(st.sampled_from(["dla", "transfer", "port"]), min_size=2, max_size=25))
    pairs = list(itertools.permutations(range(len(kinds)), 2))
    return picture_of(kinds, draw(st.lists(st.sampled_from(pairs), unique=True, max_size=40)))


def distance(shape, x, y):
    """From a point to the nearest point of a box."""
    return max(0, shape.x - x, x - shape.x - shape.width, shape.y - y, y - shape.y - shape.height)


@given(pictures())
@example(picture_of([], []))
@example(picture_of(["port"], []))
def test_boxes_lie_apart_on_the_page_and_each_link_joins_its_two(picture):
    drawing = lay_out(picture, 250)
    shapes = sorted(drawing.shapes, key=lambda shape: int(shape.box.title))
    assert [shape.box for shape in shapes] == picture.boxes
    for shape in shapes:
        assert 0 < shape.x < drawing.width - shape.width
        assert 0 < shape.y < drawing.height - shape.height
    for a, b in itertools.combinations(shapes, 2):
        beside = a.x + a.width <= b.x or b.x + b.width <= a.x
        assert beside or a.y + a.height <= b.y or b.y + b.height <= a.y
    for (source, target), path in zip(picture.links, drawing.paths, strict=True):
        points = [tuple(map(float, point.split(","))) for point in path[1:].split()]
        assert distance(shapes[source], *points[0]) < 1
        assert distance(shapes[target], *points[-1]) < 1
        assert all(0 < x < drawing.width and 0 < y < drawing.height for x, y in points)


def test_data_flows_down_the_page():
    drawing = lay_out(picture_of(["port", "dla", "gpu", "port"], [(3, 2), (2, 1), (1, 0)]), 250)
    assert [shape.box.title for shape in drawing.shapes] == ["3", "2", "1", "0"]
