"""Telling the copies that cross a border of the DLA from those between two GPU layers."""

from collections.abc import Container, Iterator, Sequence
from typing import Literal, NamedTuple

from dlasplit_workers.parsers.layers import EngineLayer, LayerPort
from dlasplit_workers.parsers.names import is_old_transfer, is_plain_copy, parse_copy_name

Direction = Literal["in", "out"]
"""Whether a tensor goes into the DLA or out of it."""


class Borders:
    """The borders of an engine's DLA subgraphs, found with certainty from its layers' tensors."""

    def __init__(self, layers: Sequence[EngineLayer]) -> None:
        subgraphs = [layer for layer in layers if layer.on_dla]
        self.has_dla = bool(subgraphs)
        self._layers = layers
        self._from_dla = {port.tensor for layer in subgraphs for port in layer.outputs}
        self._to_dla = {port.tensor for layer in subgraphs for port in layer.inputs}

    def crossed_by(self, copy: EngineLayer) -> tuple[Direction, LayerPort] | None:
        """Return the direction and the tensor with which a copy crosses a border, if it does.

        A copy crosses if a subgraph wrote what it reads, or reads what it writes.
        """
        return next(self._crossings(copy), None)

    def without_copy(self) -> Iterator[tuple[Direction, LayerPort]]:
        """Yield the tensors that pass between a GPU layer and a subgraph with no copy."""
        layers = (layer for layer in self._layers if not layer.on_dla and not layer.is_reformat)
        return iter({crossing: None for layer in layers for crossing in self._crossings(layer)})

    def _crossings(self, layer: EngineLayer) -> Iterator[tuple[Direction, LayerPort]]:
        yield from (("out", port) for port in layer.inputs if port.tensor in self._from_dla)
        yield from (("in", port) for port in layer.outputs if port.tensor in self._to_dla)


class Guess(NamedTuple):
    """A profile row's direction across a border, which is certain if its name shows it."""

    direction: Direction
    is_certain: bool


def borders_by_order(
    rows: Sequence[tuple[str, float | None]], on_dla: Container[str]
) -> dict[int, Guess]:
    """Return the rows that cross a border, by index, judging only by their names and order.

    A copy that is named after a GPU layer counts if no GPU work stands between it and a subgraph.
    """
    guesses = {}
    for index, (name, _) in enumerate(rows):
        if (copy := parse_copy_name(name)) and copy.layer in on_dla:
            guesses[index] = Guess("in" if copy.side == "input" else "out", True)
        elif is_old_transfer(name):
            enters = name.endswith(" to nvm") or " reformatted input " in name
            guesses[index] = Guess("in" if enters else "out", True)
    for index in _copies_next_to_dla(rows, range(len(rows)), on_dla, "input"):
        guesses.setdefault(index, Guess("out", False))
    for index in _copies_next_to_dla(rows, range(len(rows) - 1, -1, -1), on_dla, "output"):
        guesses.setdefault(index, Guess("in", False))
    return guesses


def _copies_next_to_dla(
    rows: Sequence[tuple[str, float | None]], order: range, on_dla: Container[str], side: str
) -> Iterator[int]:
    """Yield the copies of one side that follow a subgraph in `order`, with no GPU work between."""
    is_next_to_dla = False
    for index in order:
        name, ms = rows[index]
        if name in on_dla:
            is_next_to_dla = True
        elif copy := parse_copy_name(name):
            if is_next_to_dla and copy.side == side:
                yield index
        elif ms != 0 and not is_old_transfer(name) and not is_plain_copy(name):
            is_next_to_dla = False
