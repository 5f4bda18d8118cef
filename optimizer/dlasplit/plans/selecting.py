"""Looking a given plan's rules up in a model, which may differ a little from the plan's own."""

import re
from collections.abc import Collection
from typing import NamedTuple

from dlasplit.plans.ranges import ends_in
from dlasplit.plans.records import GivenPlan, Rule
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.matching import Counterparts
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Device, Precision
from dlasplit_spaces.space.definition import LayerRule
from dlasplit_spaces.space.pins import selected_nodes
from dlasplit_spaces.text import first_few, suggestion

# TensorRT's parser makes layers of its own, and of constants, and a typed model has conversions.
# They go with their node.
_NO_NODE = re.compile(
    r"\(Unnamed Layer|ONNXTRT_|(^|/)(Constant|Cast|(Deq|Q)uantizeLinear)(_\d+)*(_output_0)?$"
)
_MOST_SUGGESTIONS = 3


class Selection(NamedTuple):
    """What a plan's rules say about the nodes of one graph."""

    devices: dict[str, Device]
    precisions: dict[str, Precision]

    unmatched: list[str]
    """A sentence for each name that matches no layer."""

    resized: list[str]
    """A sentence for each range whose `count` is no longer right, or stood in for an end."""

    @property
    def nodes(self) -> set[str]:
        return {*self.devices, *self.precisions}


def select(given: GivenPlan, graph: Graph) -> Selection:
    """Apply each rule to the layers that it selects. One that selects none is only noted."""
    selector = _Selector(given, graph)
    found = selector.found
    found.precisions.update((n, given.precisions[n]) for n in graph.named if n in given.precisions)
    for rule in given.rules:
        nodes = selector.nodes_of(rule)
        if rule.device:
            found.devices.update(dict.fromkeys(nodes, rule.device))
        if rule.precision:
            found.precisions.update(dict.fromkeys(nodes, rule.precision))
    return found


class _Selector:
    """Finds the nodes of rules, and notes in `found` what does not match."""

    def __init__(self, given: GivenPlan, graph: Graph) -> None:
        self._graph, self._names, self._ends = graph, list(graph.named), ends_in(graph)
        self.found = Selection({}, {}, [], [])
        self._named: dict[str, tuple[str, ...]]
        if given.graph:
            pairs = Counterparts(given.graph, graph).nodes.items()
            self._named = {old: (new,) for old, new in pairs}
        else:
            self._named = {node.name: node.parts for node in graph.changed}
            self._named |= {name: (name,) for name in graph.named}

    def nodes_of(self, rule: Rule) -> Collection[str]:
        if rule.name is not None:
            if rule.name not in self._named and not _NO_NODE.search(rule.name):
                self._note_unmatched(rule.name, self._named)
            return self._named.get(rule.name, ())
        nodes = set(self._range(rule))
        if nodes and (rule.match or rule.module or rule.op):
            asked = LayerRule.model_construct(match=rule.match, module=rule.module, op=rule.op)
            try:
                nodes &= selected_nodes(self._graph, asked, "A rule")
            except InputError as error:
                self.found.unmatched.append(str(error).removeprefix("A rule: "))
                return ()
            if not nodes:
                self.found.unmatched.append(
                    f"No layer from {rule.first} to {rule.last} fits its rule."
                )
        return nodes

    def _range(self, rule: Rule) -> list[str]:
        """Return a range's nodes. If one end is gone, the other and the count still place it."""
        for end in rule.first, rule.last:
            if end and end not in self._ends:
                self._note_unmatched(end, self._ends)
        first, last = self._ends.get(rule.first or ""), self._ends.get(rule.last or "")
        title = f"The range from {rule.first or 'the start'} to {rule.last or 'the end'}"
        if rule.count and bool(first) != bool(last):
            start = first[0] if first else max((last or (0, 0))[1] + 1 - rule.count, 0)
            names = self._names[start : start + rule.count]
            self.found.resized.append(f"{title} is taken to be {names[0]} to {names[-1]}.")
            return names
        if (rule.first and not first) or (rule.last and not last):
            return []
        names = self._names[first[0] if first else 0 : last[1] + 1 if last else None]
        if not names:
            self.found.unmatched.append(f"{title} runs backwards. Swap its ends.")
        elif rule.count not in (None, len(names)):
            self.found.resized.append(f"{title} has {len(names)} layers, not {rule.count}.")
        return names

    def _note_unmatched(self, name: str, known: Collection[str]) -> None:
        hint = ""
        if len(self.found.unmatched) < _MOST_SUGGESTIONS:  # each takes long in a large model
            hint = suggestion(name, known) or f" The layers are {first_few(self._names)}."
        self.found.unmatched.append(f"{name!r} matches no layer.{hint}")
