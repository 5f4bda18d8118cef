"""Giving a model's inputs the fixed shapes that the user deploys."""

import logging
import shlex
from collections.abc import Iterable, Mapping, Sequence

import onnx_ir as ir

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.model.fit import check_sizes
from dlasplit_spaces.model.fold import fold
from dlasplit_spaces.model.operators import constant_of, fixed_shape, input_of
from dlasplit_spaces.text import first_few

_log = logging.getLogger("dlasplit.shapes")

LONE_INPUT = ""
"""The name under which a shape is given for a model's only input."""

_Dims = list[int | str]


class DynamicShapeError(InputError):
    """An input has a dynamic size for which the user gave no value."""


def shapes_at_batch(model: ir.Model, batch: int) -> dict[str, tuple[int, ...]] | None:
    """Return the inputs' shapes at a batch size, if that is the model's only free size."""
    shapes = {}
    for value in model.graph.inputs:
        first, *others = _dims(value) or [0]
        sizes = [size for size in others if isinstance(size, int)]
        if isinstance(first, int) or sizes != others:
            return None
        shapes[value.name or ""] = batch, *sizes
    return shapes


class InputShapes:
    """Sets the shapes of a graph's inputs, and later checks that the graph has followed them."""

    def __init__(self, model: ir.Model, shapes: Mapping[str, Sequence[int]]) -> None:
        self._model = model
        graph = self._graph = model.graph
        self._shapes = {_input_named(graph, name): tuple(shape) for name, shape in shapes.items()}
        if len(self._shapes) < len(shapes):
            raise InputError("--shape gives one input two shapes. Keep one.")
        self._exported = {value.name: _dims(value) for value in (*graph.inputs, *graph.outputs)}
        self._overridden: list[ir.Value] = []

    def apply(self) -> None:
        """Give every input a fixed shape. A named dimension, once given, holds for all inputs."""
        named: dict[str, int] = {}
        as_exported = self._model.clone() if self._shapes else None
        for value, shape in self._shapes.items():
            _check_shape(value, shape)
            pairs = list(zip(_dims(value), shape, strict=False))
            named |= {dim: size for dim, size in pairs if isinstance(dim, str) and dim != "?"}
            if any(isinstance(dim, int) and dim != size for dim, size in pairs):
                self._overridden.append(value)
            value.shape = ir.Shape(shape)
        for value in self._graph.inputs:
            dims = [named.get(dim, dim) if isinstance(dim, str) else dim for dim in _dims(value)]
            if value.shape is None or any(isinstance(dim, str) for dim in dims):
                raise _dynamic(value, dims)
            value.shape = ir.Shape(dims)
        if as_exported and self._overridden:
            self._exported |= _inferred_dims(as_exported)
            self._forget_exported_sizes()

    def check(self) -> None:
        """After shape inference, refuse given shapes that the graph does not allow.

        An output without the new batch size is the sign of a Reshape with the exported size in it,
        which has mixed up the samples.
        """
        if self._shapes:
            for node in self._graph:
                check_sizes(node)
        for given in self._overridden:
            exported, batch = self._exported[given.name], self._shapes[given][0]
            for value in self._graph.outputs:
                shape = fixed_shape(value)
                had_batch = self._exported.get(value.name, [])[:1] == exported[:1]
                if shape and had_batch and shape[0] != batch:
                    raise InputError(
                        f"--shape gives {given.name!r} {_text(self._shapes[given])}, but the graph "
                        f"has the sizes for {_text(exported)} built in: the output {value.name!r} "
                        f"would be {_text(shape)}. Export the model again at that size."
                    )
        if partial := [node.name or "" for node in self._graph if self._is_now_partial(node)]:
            _log.warning(
                "%s covered a whole axis at the exported size, and will now cover only part of it. "
                "Export the model again at the new size.",
                first_few(partial),
            )

    def _is_now_partial(self, node: ir.Node) -> bool:
        """Tell whether a Slice's end or a pool's window is the size that an axis used to have."""
        source = input_of(node, 0)
        shape, exported = fixed_shape(source), source and self._exported.get(source.name)
        if not (self._overridden and shape and exported and len(exported) == len(shape)):
            return False
        limits: Iterable[tuple[int, int]] = ()
        if node.op_type.endswith("Pool"):
            limits = enumerate(node.attributes.get_ints("kernel_shape", ()), start=2)
        elif node.op_type == "Slice" and (ends := constant_of(node, 2)) is not None:
            axes = constant_of(node, 3)
            limits = enumerate(ends) if axes is None else zip(axes, ends, strict=True)
        return any(exported[axis] == limit < shape[axis] for axis, limit in limits)

    def _forget_exported_sizes(self) -> None:
        """Drop the stored shapes, and name the nodes that will keep the exported size anyway."""
        resizes = []
        for node in ir.traversal.RecursiveGraphIterator(self._graph):
            sizes = input_of(node, 3) if node.op_type == "Resize" else None
            if sizes is not None and ir.convenience.get_const_tensor(sizes) is not None:
                resizes.append(node.name or "")
            for value in node.outputs:
                value.shape = None
        for value in self._overridden:
            exported, shape = _text(self._exported[value.name]), _text(self._shapes[value])
            _log.info(
                "The input %r was exported as %s, and is now %s.", value.name, exported, shape
            )
        if resizes:
            _log.warning(
                "%s will still resize to the size in the file. Export the model again if that "
                "size should follow the input's.",
                first_few(resizes),
            )


def _inferred_dims(model: ir.Model) -> dict[str | None, _Dims]:
    """Return the fixed shapes of a model's tensors, or none if its size was only a placeholder."""
    try:
        fold(model)
    except InputError:
        return {}
    values = (value for node in model.graph for value in node.outputs)
    return {value.name: _dims(value) for value in values if fixed_shape(value)}


def _input_named(graph: ir.Graph, name: str) -> ir.Value:
    inputs = {value.name: value for value in graph.inputs}
    if name in inputs:
        return inputs[name]
    known = ", ".join(map(repr, inputs))
    if name != LONE_INPUT:
        raise InputError(f"--shape names {name!r}, but the model's inputs are {known}.")
    if len(inputs) != 1:
        raise InputError(f"The model's inputs are {known}. Name one, as in --shape NAME=1x3x64x64.")
    return graph.inputs[0]


def _check_shape(value: ir.Value, shape: Sequence[int]) -> None:
    if any(size < 1 for size in shape):
        raise InputError(f"--shape gives {value.name!r} {_text(shape)}. Sizes must be 1 or more.")
    if value.shape is not None and len(value.shape) != len(shape):
        raise InputError(
            f"--shape gives {value.name!r} {_text(shape)}, but the model has "
            f"{_text(_dims(value))}. Give {len(value.shape)} sizes."
        )


def _dynamic(value: ir.Value, dims: _Dims) -> DynamicShapeError:
    """Return the error for an input with dynamic sizes, with a `--shape` flag as an example."""
    usual = [1] + [640] * len(dims)
    guess = [dim if isinstance(dim, int) else usual[axis] for axis, dim in enumerate(dims)]
    flag = shlex.quote(f"{value.name}={_text(guess or [1, 3, 640, 640])}")
    return DynamicShapeError(
        f"Input {value.name!r} has the shape {_text(dims) or 'unknown'}, and the DLA needs "
        f"fixed sizes. Give the size that you deploy, as in --shape {flag}."
    )


def _dims(value: ir.Value) -> _Dims:
    """Return sizes, names, or `?`. Some exporters write a dynamic size as -1 or 0."""
    return [
        (dim if dim > 0 else "?") if isinstance(dim, int) else dim.value or "?"
        for dim in value.shape or ()
    ]


def _text(dims: Sequence[int | str]) -> str:
    return "x".join(f"<{dim}>" if isinstance(dim, str) else str(dim) for dim in dims)
