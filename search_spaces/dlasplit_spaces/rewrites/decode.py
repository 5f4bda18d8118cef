"""A rewrite that decodes each level of an anchor-free YOLO head by itself, in NxCxHxW form.

Such a head flattens each level's map, joins all positions on one axis, and decodes them together.
That axis is too long for the DLA, and the tensors have too few dimensions. But decoding treats each
position alone, so it can come first, and the flattening and joining last.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dlasplit_spaces.graph.fusion import POINTWISE
from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.rewrites.patch import Array, Patch, View

_SOFTMAX_OF_ONE_AXIS = 13  # the first opset
_REARRANGING = ("Concat", "Reshape", "Slice", "Split", "Transpose")


class _Plane(NamedTuple):
    """One channel of a tensor that exists once for each level."""

    maps: tuple[str, ...]
    channel: int


class _Value(NamedTuple):
    """A tensor of the old head, as the planes that it is made of."""

    planes: Array
    """Each plane's number, in the tensor's shape but with 1 for the batch and the positions."""

    axis: int
    """The axis of the positions."""


def yolo_decode(view: View, node: Node) -> Patch | None:
    """Repeat for each level all that follows the joining of the levels and treats positions alike.

    The match starts at the first such Concat, and takes in the others of the same head.
    """
    if not (sizes := _level_sizes(view, node)) or view.graph.opset < _SOFTMAX_OF_ONE_AXIS:
        return None
    left_out = set[str]()
    while True:
        decoder = _Decoder(view, node, sizes)
        for other in view.graph.nodes:
            if view.graph.activations(other) and other.name not in left_out:
                decoder.take(other)
        # The levels can be joined only as N x channels x positions, so stop at that form.
        others = [
            n for n, value in decoder.exits().items() if (value.planes.ndim, value.axis) != (3, 2)
        ]
        if not others:
            return decoder.finished()
        left_out.update(view.graph.producer[name].name for name in others)


def _level_sizes(view: View, node: Node) -> list[tuple[int, ...]]:
    """Return each level's height and width, if the node joins flattened maps by position."""
    layer = view.layer(node)
    if node.op != "Concat" or len(layer.result) != 3 or layer.axis(default=0) != 2:
        return []
    sizes: list[tuple[int, ...]] = []
    for name in node.inputs:
        flatten = view.graph.producer.get(name)
        shape = view.layer(flatten).shape() if flatten and flatten.op == "Reshape" else ()
        if len(shape) != 4 or shape[:2] != layer.result[:2]:
            return []
        sizes.append(shape[2:])
    return sizes


class _Decoder:
    """Follows the old head's nodes in their order, and writes the new ones into a patch."""

    def __init__(self, view: View, first: Node, sizes: Sequence[tuple[int, ...]]) -> None:
        self._view, self._sizes = view, sizes
        self._batch, _, self._positions = view.layer(first).result
        self._old: list[Node] = []
        self._patch = Patch(view, [first])
        self._planes: list[_Plane] = []
        self._values: dict[str, _Value] = {}
        self._widths: dict[tuple[str, ...], int] = {}
        self._gathered: dict[tuple[int, ...], tuple[str, ...]] = {}

    def take(self, node: Node) -> None:
        """Take a node into the patch, if it belongs to the head and can be done for each level."""
        graph = self._view.graph
        if _level_sizes(self._view, node) == self._sizes:
            flattens = [graph.producer[name] for name in node.inputs]
            maps = tuple(flatten.inputs[0] for flatten in flattens)
            self._old += [node, *flattens]
            self._values[node.outputs[0]] = self._new(
                maps, (1, self._view.layer(node).result[1], 1), 2
            )
        elif self._values.keys() >= set(graph.activations(node)) and (
            results := self._results(node)
        ):
            self._old.append(node)
            for name, value in zip(node.outputs, results, strict=True):
                self._values[name] = value
                made = {x for number in value.planes.flat for x in self._planes[number].maps}
                self._patch.within = (
                    dict.fromkeys(made - graph.tensors.keys(), name) | self._patch.within
                )

    def exits(self) -> dict[str, _Value]:
        """Return the tensors of the head that are outputs, or that nodes outside it read."""
        graph = self._view.graph
        return {
            name: value
            for name, value in self._values.items()
            if name in graph.outputs or any(one not in self._old for one in graph.readers[name])
        }

    def finished(self) -> Patch | None:
        """Join the levels of each tensor that others read, and return the patch if it is of use."""
        if all(node.op in _REARRANGING for node in self._old):
            return None
        patch = self._patch
        for name, value in self.exits().items():
            flat = patch.constant([self._batch, value.planes.size, -1])
            levels = (patch.op("Reshape", x, flat) for x in self._gather(value.planes))
            patch.op("Concat", *levels, out=name, axis=2)
        patch.old = self._old
        return patch

    def _results(self, node: Node) -> list[_Value] | None:
        """Return a node's results, or `None` if it mixes positions or is of no known kind."""
        layer = self._view.layer(node)
        values = [self._values[name] for name in node.inputs if name in self._values]
        planes, axis = values[0]
        if any(value.axis != axis for value in values) or layer.result[:1] != (self._batch,):
            return None
        if node.op == "Reshape":
            is_kept = axis == planes.ndim - 1 and layer.result[-1] == self._positions
            shape = (1, *layer.result[1:-1], 1)
            return [_Value(planes.reshape(shape), len(shape) - 1)] if is_kept else None
        if node.op == "Transpose" and (order := layer.integers("perm"))[:1] == (0,):
            return [_Value(planes.transpose(order), order.index(axis))]
        if node.op == "Slice":
            return self._slice(node, values[0])
        if node.op == "Conv":
            return self._convolution(node, values[0])
        if node.op in POINTWISE - {"BatchNormalization"}:
            return self._pointwise(node, values)
        along = layer.axis(default=-1 if node.op == "Softmax" else 0)
        if along in (0, axis):
            return None
        if node.op == "Softmax":
            return [self._softmax(values[0], along)]
        if node.op == "Concat" and len(values) == len(node.inputs):
            return [_Value(np.concatenate([value.planes for value in values], along), axis)]
        if node.op == "Split":
            sizes = [(self._view.graph.tensors[name].shape or ())[along] for name in node.outputs]
            return [_Value(part, axis) for part in np.split(planes, np.cumsum(sizes)[:-1], along)]
        return None

    def _slice(self, node: Node, value: _Value) -> list[_Value] | None:
        layer = self._view.layer(node)
        if not all(map(layer.is_constant, range(1, len(node.inputs)))):
            return None
        axes, steps = layer.setting("axes", 3, 0), layer.setting("steps", 4, 1)
        along = int(axes[0]) % value.planes.ndim
        if len(axes) > 1 or steps != (1,) or along in (0, value.axis):
            return None
        start = int(layer.setting("starts", 1, 0)[0])
        kept = np.arange(value.planes.shape[along])[start:][: layer.result[along]]
        return [_Value(value.planes.take(kept, along), value.axis)]

    def _softmax(self, value: _Value, along: int) -> _Value:
        """Give each set of planes that is normalized together a Softmax of its own."""
        moved = np.moveaxis(value.planes, along, -1)
        results = [
            self._new(
                tuple(self._patch.op("Softmax", x, axis=1) for x in self._gather(row)), row.shape, 0
            )
            for row in moved.reshape(-1, moved.shape[-1])
        ]
        planes = np.reshape([result.planes for result in results], moved.shape)
        return _Value(np.moveaxis(planes, -1, along), value.axis)

    def _convolution(self, node: Node, value: _Value) -> list[_Value] | None:
        """Repeat a 1x1 Conv along the axis that holds neither channels nor positions."""
        conv, layer = self._view.convolution(node), self._view.layer(node)
        if not conv or conv.groups != 1 or conv.weights.shape[2:] != (1, 1) or value.axis == 1:
            return None
        if layer.result[2:] != layer.shape()[2:] or any(layer.pads):
            return None
        results = []
        for column in value.planes.reshape(value.planes.shape[1], -1).T:
            maps = tuple(self._patch.conv(x, conv.weights, conv.bias) for x in self._gather(column))
            results.append(self._new(maps, (len(conv.weights),), 0).planes)
        return [_Value(np.stack(results, 1).reshape(1, -1, *value.planes.shape[2:]), value.axis)]

    def _pointwise(self, node: Node, values: Sequence[_Value]) -> list[_Value] | None:
        (planes, axis), layer = values[0], self._view.layer(node)
        read = self._view.graph.activations(node)
        if any(self._view.graph.tensors[name].shape != layer.result for name in read):
            return None
        if (planes.ndim, axis) != (3, 2):
            return None
        operands = [
            self._gather(self._values[name].planes)
            if name in read
            else self._by_level(name, planes.size)
            for name in node.inputs
        ]
        maps = tuple(
            self._patch.op(node.op, *inputs, out=None, **node.attributes)
            for inputs in zip(*operands, strict=True)
        )
        return [self._new(maps, planes.shape, axis)]

    def _by_level(self, name: str, channels: int) -> tuple[str, ...]:
        """Return each level's part of a constant, in a shape that the DLA can broadcast."""
        if not name or self._view.graph.tensors[name].shape == ():
            return (name,) * len(self._sizes)
        values = self._view.values(name)
        rows = len(values) if values.ndim == 3 else 1
        whole = np.broadcast_to(values, (rows, channels, self._positions))
        parts = np.split(whole, np.cumsum([h * w for h, w in self._sizes])[:-1], axis=2)
        return tuple(
            self._patch.constant(
                part[:, :, :1, None]
                if (part == part[:, :, :1]).all()
                else part.reshape(rows, -1, *size)
            )
            for part, size in zip(parts, self._sizes, strict=True)
        )

    def _new(self, maps: tuple[str, ...], shape: tuple[int, ...], axis: int) -> _Value:
        """Return the value whose planes are all channels of these maps, in their order."""
        numbers = len(self._planes) + np.arange(np.prod(shape)).reshape(shape)
        self._planes += (_Plane(maps, channel) for channel in range(numbers.size))
        self._widths[maps] = numbers.size
        return _Value(numbers, axis)

    def _gather(self, planes: Array) -> tuple[str, ...]:
        """Return, for each level, a map with these planes as its channels."""
        if (key := tuple(planes.ravel().tolist())) not in self._gathered:
            pieces = [
                self._piece(*span) for span in _spans([self._planes[number] for number in key])
            ]
            self._gathered[key] = tuple(
                self._patch.op("Concat", *parts, axis=1) if parts[1:] else parts[0]
                for parts in zip(*pieces, strict=True)
            )
        return self._gathered[key]

    def _piece(self, maps: tuple[str, ...], start: int, end: int) -> tuple[str, ...]:
        if end - start == self._widths[maps]:
            return maps
        return tuple(self._patch.slice(x, {1: (start, end)}) for x in maps)


def _spans(planes: Sequence[_Plane]) -> Iterator[tuple[tuple[str, ...], int, int]]:
    """Yield the maps, the first channel and the end of each run of neighbouring planes."""
    first = planes[0]
    for plane, following in zip(planes, [*planes[1:], None], strict=True):
        if following != (plane.maps, plane.channel + 1):
            yield plane.maps, first.channel, plane.channel + 1
            first = following or first
