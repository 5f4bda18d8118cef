"""Fixing a model's dynamic input dimensions."""

import shlex
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from dlasplit_spaces.errors import InputError


def fix_inputs(graph: ir.Graph, shapes: Mapping[str, Sequence[int]]) -> None:
    """Give every input a fixed shape. A named dimension, once given, holds for all inputs."""
    inputs = {value.name: value for value in graph.inputs}
    named: dict[str, int] = {}
    for name, shape in shapes.items():
        if name not in inputs:
            known = ", ".join(map(repr, inputs))
            raise InputError(f"--shape names {name!r}, but the model's inputs are {known}.")
        named |= _apply(inputs[name], shape)
    for value in graph.inputs:
        dims = [named.get(dim, dim) if isinstance(dim, str) else dim for dim in _dims(value)]
        if value.shape is None or any(isinstance(dim, str) for dim in dims):
            guess = [dim if isinstance(dim, int) else 640 if i else 1 for i, dim in enumerate(dims)]
            flag = shlex.quote(f"{value.name}={_text(guess or [1, 3, 640, 640])}")
            raise InputError(
                f"Input {value.name!r} has the shape {_text(dims) or 'unknown'}, and the DLA needs "
                f"fixed sizes. Give the size that you deploy, as in --shape {flag}."
            )
        value.shape = ir.Shape(dims)


def _apply(value: ir.Value, shape: Sequence[int]) -> dict[str, int]:
    """Set an input's shape, and return what that makes of its named dimensions."""
    dims = _dims(value)
    if any(size < 1 for size in shape):
        raise InputError(f"--shape gives {value.name!r} {_text(shape)}. Sizes must be 1 or more.")
    if value.shape is not None and (
        len(dims) != len(shape)
        or any(isinstance(dim, int) and dim != size for dim, size in zip(dims, shape, strict=True))
    ):
        raise InputError(
            f"--shape gives {value.name!r} {_text(shape)}, but the model has {_text(dims)}. Only "
            "dynamic dimensions can be set: for another size, export the model again."
        )
    value.shape = ir.Shape(shape)
    pairs = zip(dims, shape, strict=False)
    return {dim: size for dim, size in pairs if isinstance(dim, str) and dim != "?"}


def _dims(value: ir.Value) -> list[int | str]:
    """Sizes, names, or `?`. Some exporters write a dynamic size as -1 or 0."""
    return [
        (dim if dim > 0 else "?") if isinstance(dim, int) else dim.value or "?"
        for dim in value.shape or ()
    ]


def _text(dims: Sequence[int | str]) -> str:
    return "x".join(f"<{dim}>" if isinstance(dim, str) else str(dim) for dim in dims)
