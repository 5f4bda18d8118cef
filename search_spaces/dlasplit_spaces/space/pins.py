"""Applying a space file's layer rules to a graph."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.space.definition import LayerRule
from dlasplit_spaces.space.records import Pin
from dlasplit_spaces.text import some, suggestion

_T = TypeVar("_T")


def match_rules(graph: Graph, rules: Sequence[LayerRule]) -> dict[str, Pin]:
    """Each limited node's pin. Where rules overlap, the later one's device or precision holds."""
    pins: dict[str, Pin] = {}
    for number, rule in enumerate(rules, start=1):
        for node in _matches(graph, rule, f"Layer rule {number} of the space file"):
            earlier = pins.get(node.name, Pin())
            pins[node.name] = Pin(
                rule.device or earlier.devices, rule.precision or earlier.precisions
            )
    return pins


def strictest(pins: Iterable[Pin]) -> Pin | None:
    """The pin that keeps them all, if any can."""
    found = Pin()
    for pin in pins:
        found = Pin(_both(found.devices, pin.devices), _both(found.precisions, pin.precisions))
    return None if () in (found.devices, found.precisions) else found


def _both(first: tuple[_T, ...] | None, second: tuple[_T, ...] | None) -> tuple[_T, ...] | None:
    if first is None or second is None:
        return second if first is None else first
    return tuple(one for one in first if one in second)


def _matches(graph: Graph, rule: LayerRule, title: str) -> list[Node]:
    nodes = list(graph.nodes)
    if rule.match:
        named = {name for pattern in rule.match for name in _named(graph, pattern, title)}
        nodes = [node for node in nodes if node.name in named]
    if rule.op:
        present = {node.op.lower(): node.op for node in nodes}
        for op in rule.op:
            if op.lower() not in present:
                among = "of the layers that it names" if rule.match else "layer"
                raise InputError(
                    f"{title}: no{'ne' * bool(rule.match)} {among} is a {op!r}. "
                    f"The operators are {', '.join(sorted(present.values()))}."
                )
        wanted = {op.lower() for op in rule.op}
        nodes = [node for node in nodes if node.op.lower() in wanted]
    return nodes


def _named(graph: Graph, pattern: str, title: str) -> list[str]:
    # Only * and ? are wildcards: exporters put brackets in names.
    expression = re.compile(fnmatch.translate(pattern.replace("[", "[[]")))
    names = [name for name in graph.named if expression.match(name)]
    if names:
        return names
    if any(pattern.strip("*") in name for name in graph.named):
        hint = f" A pattern must match a whole name: try '*{pattern.strip('*')}*'."
    else:
        hint = suggestion(pattern, graph.named) or f" The layers are {some(list(graph.named))}."
    raise InputError(f"{title}: {pattern!r} matches no layer.{hint}")
