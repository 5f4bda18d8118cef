"""Which of a run's layers are the DLA's, and what each row of its profile is."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from dlasplit.explain.inspect.fallback_causes import constants_among
from dlasplit.explain.inspect.pairing import Source
from dlasplit_workers.board import Row
from dlasplit_workers.parsers.borders import Borders, Guess, borders_by_order
from dlasplit_workers.parsers.layers import EngineLayer
from dlasplit_workers.parsers.log import BuildLog, with_dla_marked
from dlasplit_workers.parsers.names import (
    copy_named,
    is_foreign,
    is_old_transfer,
    old_members,
    parts,
)
from dlasplit_workers.parsers.profile import reattribute_dla_time

_MOST_SUBGRAPHS = 16
_CONVOLUTION = re.compile(r"(?!.*\.(weight|bias)$)(conv|.*conv[^/]*$)", re.IGNORECASE)
_NEVER_ON_DLA = re.compile(
    r"(?:^|/|^node_)(?:Gather|LayerNorm|Where|TopK|Erf|Expand|Range|If_)[^/]*$"
    r"|^node_(?:gather|layer_norm|where|topk|erf|gelu|expand)(?:_\d+)?$"
)


class Found(NamedTuple):
    """The DLA's subgraphs by name."""

    names: list[str]
    how: Literal["told", "guessed", "unknown"]
    is_all: bool = True


@dataclass
class ClassifiedRun:
    source: Source

    @cached_property
    def log(self) -> BuildLog:
        return self.source.log or BuildLog()

    @cached_property
    def is_excerpt(self) -> bool:
        """Someone chose where it ends. A log that has its start was cut off instead."""
        return self.log.trace.command is None and "model" not in self.source.facts

    def has_list(self, device: str) -> bool:
        state = self.log.lists.get(device)
        names = self.log.dla_layers if device == "dla" else self.log.gpu_layers
        is_in_pieces = device == "dla" and not all(name.startswith("{") for name in names)
        ends_excerpt = state == "open" and self.is_excerpt and bool(names) and not is_in_pieces
        return state == "whole" or ends_excerpt

    @cached_property
    def layers(self) -> list[EngineLayer]:
        """The engine's layers, where a file gives their types and tensors."""
        layers = self.source.layers.layers if self.source.layers else ()
        return list(with_dla_marked(layers, self.log)) if layers and layers[0].kind else []

    @cached_property
    def has_all_names(self) -> bool:
        whole = self.source.profile or self.source.layers
        return bool(whole and whole.is_whole)

    @cached_property
    def subgraphs(self) -> Found:
        log, listing = self.log, self.source.layers
        if listing and listing.is_whole and self.layers:
            return Found([layer.name for layer in self.layers if layer.on_dla], "told")
        if log.is_offloaded:
            return Found(log.offloaded, "told")
        if self.has_list("dla") and all(name.startswith("{") for name in log.dla_layers):
            return Found(log.dla_layers, "told")
        if self.asks_for_dla is False and not log.errors:
            return Found([], "told")
        if self.source.names:
            return self._by_names()
        listed = [name for name in (*log.dla_layers, *log.offloaded) if name.startswith("{")]
        return Found(listed, "told" if listed else "unknown", is_all=False)

    @cached_property
    def asks_for_dla(self) -> bool | None:
        """An engine that trtexec only loads uses the DLA whether or not the command says so."""
        command, facts = self.log.trace.command, self.source.facts
        if (
            self.log.fallbacks
            or "DLA" in (command or "")
            or facts.get("dla_core", "")[:1].isdigit()
        ):
            return True
        is_built = re.search(r"--(onnx|deploy|uff)=", command or "")
        return (
            False if is_built and "dla_core" in facts and not facts.get("loaded_engine") else None
        )

    def _by_names(self) -> Found:
        """The GPU's fused groups are named as the DLA's subgraphs are, but begin with no Conv."""
        names, is_all = self.source.names, self.has_all_names
        old = [name for name in names if old_members(name)]
        foreign = [name for name in names if is_foreign(name)]
        if old or not foreign:
            return Found(old, "told", is_all)
        moved = set(self.log.moved) - constants_among(self.log.fallbacks)
        able = [
            name
            for name in foreign
            if not any(part in moved or _NEVER_ON_DLA.search(part) for part in parts(name))
        ]
        starts = (part for name in able for part in parts(name.partition("...")[0]))
        has_dla = (
            self.asks_for_dla
            or any(map(is_old_transfer, names))
            or any(map(_CONVOLUTION.match, starts))
        )
        if able and (not has_dla or len(able) > _MOST_SUBGRAPHS):
            return Found([], "unknown", is_all=False)
        return Found(able, "guessed", is_all)

    @cached_property
    def is_out_of_order(self) -> bool:
        """The rows' order tells which copies cross, and which one waited for the DLA."""
        profile = self.source.profile
        return bool(profile and profile.is_sorted and self.subgraphs.names)

    def is_copy(self, name: str) -> bool:
        return bool(copy_named(name) or (self.subgraphs.names and is_old_transfer(name)))

    @cached_property
    def crossing(self) -> dict[int, Guess]:
        """The places in `source.names` of the copies that cross a border."""
        names, profile = self.source.names, self.source.profile
        if not self.subgraphs.names:
            return {}
        steps = profile.rows if profile else [(name, None) for name in names]
        guesses = borders_by_order(steps, set(self.subgraphs.names))
        if self.is_out_of_order:
            guesses = {at: guess for at, guess in guesses.items() if guess.is_certain}
        borders, wired = Borders(self.layers), {layer.name: layer for layer in self.layers}
        for at, name in enumerate(names):
            if name in wired and wired[name].is_reformat:
                guesses.pop(at, None)
                if crossed := borders.crossed_by(wired[name]):
                    guesses[at] = Guess(crossed[0], True)
        return guesses

    @cached_property
    def rows(self) -> tuple[Row, ...]:
        """The profile, with the DLA's time on the DLA's rows."""
        on_dla, profile = set(self.subgraphs.names), self.source.profile
        rows = []
        for at, (name, ms) in enumerate(profile.rows if profile else ()):
            if self.is_copy(name):
                rows.append(Row(name, ms, "transfer" if at in self.crossing else "reformat"))
            else:
                rows.append(Row(name, ms, "dla" if name in on_dla else "gpu"))
        return tuple(rows) if self.is_out_of_order else reattribute_dla_time(rows, guess=False)
