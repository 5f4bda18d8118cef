"""What is expected of every item before the first build: a rough roofline, and who is alike.

An item's time is a sum of terms, each an amount of work at a rate that is learned. Its logarithm
then deviates by what it shares with like items, with its twins, and with no other.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dlasplit.cost_model.features import Work, stored, work_of
from dlasplit.cost_model.graph import CostGraph, Floats
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit_spaces.graph.records import Tensor
from dlasplit_spaces.plan import BYTES_PER_ELEMENT, CHOICES, Choice

# Nanoseconds for a unit of each term: round figures for a Jetson of no particular kind.
_RATES: Mapping[str, Mapping[str, float]] = {
    "gpu": {
        "start": 1e4,
        "macs": 2e-4,
        "idle": 5e-5,
        "depthwise": 1e-3,
        "activations": 1e-2,
        "weights": 1e-2,
        "pointwise": 1e-3,
        "scattered": 1e-2,
    },
    "dla": {
        "start": 1e4,
        "macs": 4e-4,
        "idle": 4e-4,
        "depthwise": 1e-2,
        "activations": 3e-2,
        "weights": 3e-2,
        "pointwise": 5e-2,
        "scattered": 2e-1,
    },
    "transfer": {"start": 2e4, "activations": 2e-2},
    "launch": {"start": 1e5},
}

Effects = Mapping[Hashable, float]
"""The causes of a deviation in a logarithm, each with its standard deviation."""


class _Shape(NamedTuple):
    """What twin items have in common."""

    engine: str
    variant: Hashable
    kind: str
    amounts: Mapping[str, float]
    effects: Effects


class Prior:
    shape_spread = 0.2

    def __init__(self, index: SharedIndex) -> None:
        keys: dict[int, Hashable] = {}
        shapes: dict[Hashable, _Shape] = {}
        for layout, items in index.items.items():
            keys.update(zip(items.tolist(), _shape_keys(layout, shapes), strict=True))

        number = {key: at for at, key in enumerate(shapes)}
        self.shape_of = np.array([number[key] for key in keys.values()])
        """For each item, the number that it shares with its twins."""

        kinds = [(shape.engine, shape.variant, shape.kind) for shape in shapes.values()]
        number = {kind: at for at, kind in enumerate(dict.fromkeys(kinds))}
        self.kind_of = np.array([number[kind] for kind in kinds])[self.shape_of]
        """For each item, a number for its kind of work under its choice."""

        terms = [
            {
                (shape.engine, shape.variant, term): amount * _RATES[shape.engine][term] / 1e6
                for term, amount in shape.amounts.items()
            }
            for shape in shapes.values()
        ]
        self._term_ms, names = _matrix(terms)
        rates, _ = _matrix([_rate_effects(*name) for name in names])
        self._rates = np.linalg.cholesky(rates @ rates.T)
        self._likeness, _ = _matrix([shape.effects for shape in shapes.values()])
        self.causes = len(names) + self._likeness.shape[1]

    def around(self, causes: Floats) -> tuple[Floats, Floats]:
        """Each shape's log time as `base + slopes @ causes`, exact at the causes given.

        Before any build, the causes are independent standard normal numbers.
        """
        on_rates = causes[: len(self._rates)]
        term_ms = self._term_ms * np.exp(self._rates @ on_rates)
        total_ms = term_ms.sum(axis=1)
        slopes = (term_ms / total_ms[:, None]) @ self._rates
        return np.log(total_ms) - slopes @ on_rates, np.hstack([slopes, self._likeness])


def _shape_keys(layout: CostGraph, shapes: dict[Hashable, _Shape]) -> list[Hashable]:
    """Each item's key in `shapes`, to which the new ones are added."""
    graph, keys = layout.space.graph, list[Hashable]()
    for nodes in layout.nodes:
        work = work_of(graph, nodes)
        for choice in CHOICES:
            keys.append((work, choice))
            if keys[-1] not in shapes:
                shapes[keys[-1]] = _layer(work, choice)
    for link in layout.links:
        tensor = graph.tensors[link.tensor]
        for pair in ((old, new) for old in CHOICES for new in CHOICES):
            keys.append((tensor.shape, tensor.dtype, pair))
            if keys[-1] not in shapes:
                shapes[keys[-1]] = _conversion(tensor, *pair)
    shapes["launch"] = _Shape("launch", None, "launch", {"start": 1}, {})
    return [*keys, "launch"]


def _layer(work: Work, choice: Choice) -> _Shape:
    device, width = choice.device, BYTES_PER_ELEMENT[choice.precision]
    amounts = {
        "start": 1,
        "macs": work.macs * width / 2,
        "idle": work.idle_macs * width / 2,
        "depthwise": work.depthwise_macs * width / 2,
        "activations": work.activations * width,
        "weights": work.weights * width,
        "pointwise": work.pointwise * width,
        "scattered": work.scattered,
    }
    if work.kind == "Concat" and device == "dla":  # its producers mostly write it in place
        amounts = {term: amount / 10 for term, amount in amounts.items()}
    channels, pixels = (*work.result, 1, 1)[1], math.prod(work.result[2:])
    effects: Effects = {
        (device, work.kind): 0.15 if work.kind == "conv" else 0.5,
        (choice, work.kind): 0.1 if work.kind == "conv" else 0.2,
        (device, "window", min(work.window, 10)): 0.1,
        (device, "channels", channels.bit_length()): 0.07,
        (device, "pixels", pixels.bit_length() // 2): 0.07,
    }
    return _Shape(device, choice.precision, work.kind, amounts, effects)


def _conversion(tensor: Tensor, old: Choice, new: Choice) -> _Shape:
    """Within a device, it is one more layer that only moves data."""
    width = BYTES_PER_ELEMENT[old.precision] + BYTES_PER_ELEMENT[new.precision]
    amounts = {"start": 1, "activations": stored(tensor) * width}
    if old.device == new.device:
        kind = "reformat" if tensor.is_float else "view"
        return _Shape(new.device, new.precision, kind, amounts, {(new.device, kind): 0.5})
    return _Shape("transfer", new.device, "transfer", amounts, {(old, new): 0.1})


def _rate_effects(engine: str, variant: Hashable, term: str) -> Effects:
    """Orin's DLA multiplies many times faster in INT8 than in FP16, and Xavier's twice."""
    is_open = (engine, variant) == ("dla", "fp16")
    return {
        "board": 2.0,
        engine: 0.7,
        (engine, term): 0.7,
        (engine, variant, term): 0.25,
        (engine, variant, "multiplying"): 1.0 * (is_open and term in ("macs", "idle", "depthwise")),
    }


def _matrix(rows: Sequence[Mapping[Any, float]]) -> tuple[Floats, list[Any]]:
    """A column for each key, and those keys."""
    column = {key: at for at, key in enumerate(dict.fromkeys(key for row in rows for key in row))}
    matrix = np.zeros((len(rows), len(column)))
    for at, row in enumerate(rows):
        matrix[at, [column[key] for key in row]] = list(row.values())
    return matrix, list(column)
