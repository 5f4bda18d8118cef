"""Classifying a run's layers and profile rows as DLA subgraphs, GPU layers or copies."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from dlasplit.explain.inspect.fallback_causes import constants_among
from dlasplit.explain.inspect.pairing import Source
from dlasplit_workers.advice.setup import Setup, setup_of
from dlasplit_workers.board import Row
from dlasplit_workers.parsers.borders import Borders, Direction, Guess, borders_by_order
from dlasplit_workers.parsers.layers import EngineLayer
from dlasplit_workers.parsers.log import BuildLog, with_dla_marked
from dlasplit_workers.parsers.names import (
    is_foreign,
    is_old_transfer,
    members_in_legacy_name,
    names_only_conversions,
    parse_copy_name,
    parts,
)
from dlasplit_workers.parsers.profile import reattribute_dla_time

_MOST_SUBGRAPHS = 16
_CONVOLUTION = re.compile(r"(?!.*\.(weight|bias)$)(conv|.*conv[^/]*$)", re.IGNORECASE)
_NEVER_ON_DLA = re.compile(
    r"(?:^|/|^node_)(?:Gather|LayerNorm|Where|TopK|Erf|Expand|Range|If_)[^/]*$"
    r"|^node_(?:gather|layer_norm|where|topk|erf|gelu|expand)(?:_\d+)?$"
)


class FoundSubgraphs(NamedTuple):
    """The names of a run's DLA subgraphs, and how sure the list is."""

    names: list[str]
    how: Literal["reported", "guessed", "unknown"]
    """Whether the files state the names, suggest them, or leave them open."""

    is_complete: bool = True
    """False if the engine may have further subgraphs."""


@dataclass
class ClassifiedRun:
    """One run's files, with what can be concluded from them about the devices of its layers."""

    source: Source
    model_borders: Mapping[str, Direction] = field(default_factory=dict)
    """The direction of each copy that the user's model shows to cross a border, by its name."""

    @cached_property
    def log(self) -> BuildLog:
        return self.source.log or BuildLog()

    @cached_property
    def setup(self) -> Setup:
        return setup_of(self.log)

    @cached_property
    def is_excerpt(self) -> bool:
        """Whether the log lacks its start, which means that someone also chose where it ends.

        A log that has its start and ends early was cut off instead.
        """
        return self.log.trace.command is None and "model" not in self.source.facts

    def has_list(self, device: str) -> bool:
        """Whether the log holds the builder's complete list of the layers on `device`."""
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
        """Whether `source.names` lists every layer of the engine."""
        whole = self.source.profile or self.source.layers
        return bool(whole and whole.is_whole)

    @cached_property
    def subgraphs(self) -> FoundSubgraphs:
        """The DLA subgraphs, according to the most reliable evidence in the files."""
        log, listing = self.log, self.source.layers
        if listing and listing.is_whole and self.layers:
            return FoundSubgraphs([layer.name for layer in self.layers if layer.on_dla], "reported")
        if (planned := self._planned_subgraphs) is not None and self._are_in_engine(planned):
            return FoundSubgraphs(planned, "reported")
        if self.asks_for_dla is False and not log.errors:
            return FoundSubgraphs([], "reported")
        if self.source.names:
            return self._by_names()
        listed = [name for name in (*log.dla_layers, *log.offloaded) if name.startswith("{")]
        return FoundSubgraphs(listed, "reported" if listed else "unknown", is_complete=False)

    @property
    def _planned_subgraphs(self) -> list[str] | None:
        """The subgraphs that the builder listed before it made the engine, if it listed all."""
        log = self.log
        if log.is_offloaded:
            return log.offloaded
        is_listed = self.has_list("dla") and all(name.startswith("{") for name in log.dla_layers)
        return log.dla_layers if is_listed else None

    def _are_in_engine(self, names: list[str]) -> bool:
        """Whether the finished engine has these layers, or the files do not show."""
        return not self.has_all_names or set(names) <= set(self.source.names)

    @cached_property
    def asks_for_dla(self) -> bool | None:
        """Whether the build asked for the DLA, or `None` if the files do not say.

        An engine that trtexec only loads may use the DLA whether or not the command says so.
        """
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

    def _by_names(self) -> FoundSubgraphs:
        """Pick out the DLA subgraphs by the layers' names alone.

        The GPU's fused groups have the same kind of name, but never begin with a convolution.
        """
        names, is_complete = self.source.names, self.has_all_names
        old = [name for name in names if members_in_legacy_name(name)]
        foreign = [name for name in names if is_foreign(name)]
        if old or not foreign:
            return FoundSubgraphs(old, "reported", is_complete)
        moved = set(self.log.moved) - constants_among(self.log.fallbacks)
        candidates = [
            name
            for name in foreign
            if not any(part in moved or _NEVER_ON_DLA.search(part) for part in parts(name))
        ]
        starts = (part for name in candidates for part in parts(name.partition("...")[0]))
        has_dla = (
            self.asks_for_dla
            or any(map(is_old_transfer, names))
            or any(map(_CONVOLUTION.match, starts))
        )
        if candidates and (not has_dla or len(candidates) > _MOST_SUBGRAPHS):
            return FoundSubgraphs([], "unknown", is_complete=False)
        return FoundSubgraphs(candidates, "guessed", is_complete)

    @cached_property
    def is_out_of_order(self) -> bool:
        """Whether the profile of an engine with DLA subgraphs was sorted by time.

        Only the order of execution tells which copies cross, and which one waited for the DLA.
        """
        profile = self.source.profile
        return bool(profile and profile.is_sorted and self.subgraphs.names)

    def is_copy(self, name: str) -> bool:
        is_old_copy = self.subgraphs.names and is_old_transfer(name)
        return bool(parse_copy_name(name) or is_old_copy or name in self._conversions)

    @cached_property
    def _conversions(self) -> set[str]:
        """The layers that only change a tensor's type, where TensorRT 11 built a typed model."""
        if (self.setup.major_version or 0) < 11 and not any(
            "quantizelinear" in name.lower() for name in self.source.names
        ):
            return set()
        texts = {name: name for name in self.source.names}
        texts |= {layer.name: layer.metadata for layer in self.layers if layer.metadata}
        return {name for name, text in texts.items() if names_only_conversions(text)}

    @cached_property
    def crossing(self) -> dict[int, Guess]:
        """The direction of each copy that crosses a border, by its index in `source.names`."""
        names, profile = self.source.names, self.source.profile
        if not self.subgraphs.names:
            return {}
        steps = profile.rows if profile else [(name, None) for name in names]
        guesses = borders_by_order(steps, set(self.subgraphs.names))
        if self.is_out_of_order:
            guesses = {index: guess for index, guess in guesses.items() if guess.is_certain}
        borders, wired = Borders(self.layers), {layer.name: layer for layer in self.layers}
        for index, name in enumerate(names):
            if name in self.model_borders:
                guesses.setdefault(index, Guess(self.model_borders[name], False))
            if name in wired and (wired[name].is_reformat or name in self._conversions):
                guesses.pop(index, None)
                if crossed := borders.crossed_by(wired[name]):
                    guesses[index] = Guess(crossed[0], True)
        return guesses

    @cached_property
    def rows(self) -> tuple[Row, ...]:
        """The profile's rows with their kinds, and with the DLA's time moved to the DLA's rows."""
        on_dla, profile = set(self.subgraphs.names), self.source.profile
        rows = []
        for index, (name, ms) in enumerate(profile.rows if profile else ()):
            if self.is_copy(name):
                rows.append(Row(name, ms, "transfer" if index in self.crossing else "reformat"))
            else:
                rows.append(Row(name, ms, "dla" if name in on_dla else "gpu"))
        return tuple(rows) if self.is_out_of_order else reattribute_dla_time(rows, guess=False)
