"""Applying a space file's layer rules to a graph, which gives each selected node a `Pin`."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.space.definition import LayerRule
from dlasplit_spaces.space.records import Pin
from dlasplit_spaces.text import first_few, suggestion

_T = TypeVar("_T")


class _Selectable(NamedTuple):
    """A layer that a rule can select: a node of the prepared graph, or of the user's file."""

    name: str
    op: str
    modules: set[str]
    """The PyTorch modules that the layer belongs to, with all that enclose them."""

    nodes: tuple[str, ...]
    """The nodes of the prepared graph that a rule for this layer pins."""


def match_rules(graph: Graph, rules: Sequence[LayerRule]) -> dict[str, Pin]:
    """Return the pin of each selected node. A later rule's device or precision wins."""
    pins: dict[str, Pin] = {}
    layers = _selectables(graph) if rules else []
    for number, rule in enumerate(rules, start=1):
        matched = _matches(layers, rule, f"Layer rule {number} of the space file")
        for name in (name for layer in matched for name in layer.nodes):
            earlier = pins.get(name, Pin())
            pins[name] = Pin(rule.device or earlier.devices, rule.precision or earlier.precisions)
    return pins


def selected_nodes(graph: Graph, rule: LayerRule, title: str) -> set[str]:
    """Return the nodes that one rule selects. `title` names the rule in errors."""
    return {name for layer in _matches(_selectables(graph), rule, title) for name in layer.nodes}


def strictest(pins: Iterable[Pin]) -> Pin | None:
    """Return the pin that satisfies all the given pins, or `None` if they conflict."""
    found = Pin()
    for pin in pins:
        found = Pin(
            _intersection(found.devices, pin.devices),
            _intersection(found.precisions, pin.precisions),
        )
    return None if () in (found.devices, found.precisions) else found


def _intersection(
    first: tuple[_T, ...] | None, second: tuple[_T, ...] | None
) -> tuple[_T, ...] | None:
    if first is None or second is None:
        return second if first is None else first
    return tuple(value for value in first if value in second)


def _selectables(graph: Graph) -> list[_Selectable]:
    layers = []
    for node in graph.nodes:
        # A Conv with a BatchNorm folded in has the BatchNorm's path. Its weights have its own.
        owners = [name.removesuffix(".weight") for name in node.inputs if name.endswith(".weight")]
        modules = _with_parents([node.module, *owners])
        layers.append(_Selectable(node.name, node.op, modules, (node.name,)))
    return layers + [
        _Selectable(node.name, node.op, _with_parents([node.module]), node.parts)
        for node in graph.changed
    ]


def _with_parents(modules: Iterable[str]) -> set[str]:
    paths = [module.split(".") for module in modules if module]
    return {".".join(path[:end]) for path in paths for end in range(1, len(path) + 1)}


def _matches(layers: Sequence[_Selectable], rule: LayerRule, title: str) -> list[_Selectable]:
    """Return the layers that a rule selects. `title` names the rule in errors."""
    found = list(layers)
    if rule.match:
        names = _selected([layer.name for layer in layers], rule.match, "layer", title)
        found = [layer for layer in found if layer.name in names]
    if rule.module:
        known = sorted({module for layer in layers for module in layer.modules})
        if not known:
            raise InputError(
                f"{title}: this model does not say which PyTorch modules its nodes came from. "
                "Name the nodes with `match`."
            )
        modules = _selected(known, rule.module, "module", title)
        found = [layer for layer in found if layer.modules & modules]
        if not found:
            raise InputError(f"{title}: no layer fits both `match` and `module`. Keep one.")
    if rule.op:
        present = {layer.op.lower(): layer.op for layer in found}
        for op in rule.op:
            if op.lower() not in present:
                is_narrowed = rule.match or rule.module
                none = "none of the layers that it names" if is_narrowed else "no layer"
                raise InputError(
                    f"{title}: {none} is a {op!r}. "
                    f"The operators are {', '.join(sorted(present.values()))}."
                )
        wanted = {op.lower() for op in rule.op}
        found = [layer for layer in found if layer.op.lower() in wanted]
    return found


def _selected(names: Sequence[str], patterns: Sequence[str], noun: str, title: str) -> set[str]:
    """Return the names that fit any pattern. A pattern that fits none is an error."""
    selected: set[str] = set()
    for pattern in patterns:
        # Only * and ? are wildcards: exporters put brackets in names.
        expression = re.compile(fnmatch.translate(pattern.replace("[", "[[]")))
        if fitting := list(filter(expression.match, names)):
            selected.update(fitting)
            continue
        if any(pattern.strip("*") in name for name in names):
            hint = f" A pattern must match a whole name: try '*{pattern.strip('*')}*'."
        else:
            hint = suggestion(pattern, names) or f" The {noun}s are {first_few(names)}."
        raise InputError(f"{title}: {pattern!r} matches no {noun}.{hint}")
    return selected
