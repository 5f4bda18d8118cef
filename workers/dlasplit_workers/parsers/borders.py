"""Which of an engine's copies cross a border of the DLA, and which only join two GPU layers."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import Literal, NamedTuple

from dlasplit_workers.parsers.layers import EngineLayer, LayerPort
from dlasplit_workers.parsers.names import copy_named, is_old_transfer

Direction = Literal["in", "out"]
"""Into the DLA, or out of it."""

_PLAIN_COPY = re.compile(r"( copy|_copy_output|_copy_input)$")


class Borders:
    """By the layers' tensors, which is certain."""

    def __init__(self, layers: Sequence[EngineLayer]) -> None:
        subgraphs = [layer for layer in layers if layer.on_dla]
        self.has_dla = bool(subgraphs)
        self._layers = layers
        self._from_dla = {port.tensor for layer in subgraphs for port in layer.outputs}
        self._to_dla = {port.tensor for layer in subgraphs for port in layer.inputs}

    def crossed_by(self, copy: EngineLayer) -> tuple[Direction, LayerPort] | None:
        """A copy crosses if a subgraph wrote what it reads, or reads what it writes."""
        return next(self._crossings(copy), None)

    def without_copy(self) -> Iterator[tuple[Direction, LayerPort]]:
        """The tensors that a GPU layer and a subgraph hand each other as they are."""
        layers = (one for one in self._layers if not one.on_dla and not one.is_reformat)
        return iter({crossing: None for layer in layers for crossing in self._crossings(layer)})

    def _crossings(self, layer: EngineLayer) -> Iterator[tuple[Direction, LayerPort]]:
        yield from (("out", port) for port in layer.inputs if port.tensor in self._from_dla)
        yield from (("in", port) for port in layer.outputs if port.tensor in self._to_dla)


class Guess(NamedTuple):
    direction: Direction
    is_certain: bool


def borders_by_order(
    rows: Sequence[tuple[str, float | None]], on_dla: Container[str]
) -> dict[int, Guess]:
    """The rows that cross a border, by their names and places alone.

    A copy that is named after a GPU layer counts if no GPU work stands between it and a subgraph.
    """
    guesses = {}
    for at, (name, _) in enumerate(rows):
        if (copy := copy_named(name)) and copy.layer in on_dla:
            guesses[at] = Guess("in" if copy.side == "input" else "out", True)
        elif is_old_transfer(name):
            enters = name.endswith(" to nvm") or " reformatted input " in name
            guesses[at] = Guess("in" if enters else "out", True)
    for at in _beside_dla(rows, range(len(rows)), on_dla, "input"):
        guesses.setdefault(at, Guess("out", False))
    for at in _beside_dla(rows, range(len(rows) - 1, -1, -1), on_dla, "output"):
        guesses.setdefault(at, Guess("in", False))
    return guesses


def _beside_dla(
    rows: Sequence[tuple[str, float | None]], order: range, on_dla: Container[str], side: str
) -> Iterator[int]:
    is_beside = False
    for at in order:
        name, ms = rows[at]
        if name in on_dla:
            is_beside = True
        elif copy := copy_named(name):
            yield from [at] * (is_beside and copy.side == side)
        elif ms != 0 and not is_old_transfer(name) and not _PLAIN_COPY.search(name):
            is_beside = False
