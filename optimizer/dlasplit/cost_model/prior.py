"""The prior over the cost terms' log times: a rough roofline model with uncertain rates.

A term's time is a sum of components, each an amount of work (MACs, bytes, a fixed start) times a
rate. Its logarithm deviates from that by three Gaussian parts: effects that it shares with similar
terms, a part that it shares with the terms of the same signature, and a part of its own.

Terms have the same signature if they do the same work under the same choice, as the repeated blocks
of a network do. The log rates and the shared effects are linear in a vector of latent factors,
which are independent and standard normal before any build.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from dlasplit.cost_model.features import GroupFeatures, group_features, padded_size
from dlasplit.cost_model.graph import CostGraph, Floats
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit_spaces.graph.records import Tensor
from dlasplit_spaces.plan import BYTES_PER_ELEMENT, CHOICES, Choice

# Nanoseconds for a unit of each component, by resource: round figures for no particular Jetson.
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

_DLA_FP16_SLOWDOWNS: Mapping[str | None, tuple[float, float]] = {None: (1, 1), "orin": (10, 0.5)}
"""By chip, a factor on the DLA's arithmetic in FP16, and the standard deviation of its logarithm.

The rates above make FP16 twice as slow as INT8, as it is on Xavier. On Orin it is far slower.
"""

_Effects = Mapping[Hashable, float]
"""Random effects on a logarithm, each with its standard deviation. Equal keys are one effect."""


class _Signature(NamedTuple):
    """What the prior knows of all the terms that have one signature."""

    resource: str
    """The key in `_RATES`."""

    mode: Hashable
    """What gives the resource other rates: a device's precision, or a transfer's destination."""

    kind: str

    amounts: Mapping[str, float]
    """The amount of work in each component."""

    effects: _Effects


class RooflinePrior:
    """The prior over the log times of all cost terms, numbered as in the shared index."""

    signature_sd = 0.2
    """The standard deviation of the part that the terms of one signature share."""

    def __init__(self, index: SharedIndex, chip: str | None = None) -> None:
        term_keys: dict[int, Hashable] = {}
        signatures: dict[Hashable, _Signature] = {}
        for cost_graph, terms in index.terms.items():
            keys = _signature_keys(cost_graph, signatures)
            term_keys.update(zip(terms.tolist(), keys, strict=True))

        numbers = {key: number for number, key in enumerate(signatures)}
        self.signature_of = np.array([numbers[key] for key in term_keys.values()])
        """For each term, the number of its signature."""

        kinds = [(sig.resource, sig.mode, sig.kind) for sig in signatures.values()]
        numbers = {kind: number for number, kind in enumerate(dict.fromkeys(kinds))}
        self.kind_of = np.array([numbers[kind] for kind in kinds])[self.signature_of]
        """For each term, a number for its kind of work under its choice."""

        component_ms, rates = _matrix([_component_ms(sig) for sig in signatures.values()])
        slowdown, slowdown_sd = _DLA_FP16_SLOWDOWNS.get(chip, _DLA_FP16_SLOWDOWNS[None])
        component_ms *= [slowdown if _is_dla_fp16_arithmetic(*rate) else 1 for rate in rates]
        rate_effects, _ = _matrix([_rate_effects(rate, slowdown_sd) for rate in rates])
        self._rate_root = np.linalg.cholesky(rate_effects @ rate_effects.T)
        effects, _ = _matrix([sig.effects for sig in signatures.values()])
        # These have a column for each signature, which is the faster layout to join them in.
        self._component_ms, self._effects = component_ms.T.copy(), effects.T.copy()

        self.n_latent = len(rates) + len(self._effects)
        """The number of latent factors: one for each rate, and then one for each shared effect."""

    def linearize(self, latent: Floats) -> tuple[Floats, Floats]:
        """Return `base` and `loadings`: the signatures' log times are `base + loadings @ z`.

        That is exact for `z = latent`, and holds to first order around it.
        """
        of_rates = latent[: len(self._rate_root)]
        factors = np.exp(self._rate_root @ of_rates)
        total_ms = factors @ self._component_ms
        loadings = (self._rate_root.T * factors) @ self._component_ms / total_ms
        return np.log(total_ms) - of_rates @ loadings, np.vstack([loadings, self._effects]).T


def _signature_keys(
    cost_graph: CostGraph, signatures: dict[Hashable, _Signature]
) -> list[Hashable]:
    """Return each term's key in `signatures`, to which the new signatures are added."""
    graph, keys = cost_graph.space.graph, list[Hashable]()
    key: Hashable
    for nodes in cost_graph.group_nodes:
        features = group_features(graph, nodes)
        for choice in CHOICES:
            key = features, choice
            keys.append(key)
            if key not in signatures:
                signatures[key] = _layer_signature(features, choice)
    for edge in cost_graph.edges:
        tensor = graph.tensors[edge.tensor]
        for written, read in product(CHOICES, repeat=2):
            key = tensor.shape, tensor.dtype, written, read
            keys.append(key)
            if key not in signatures:
                signatures[key] = _conversion_signature(tensor, written, read)
    signatures["launch"] = _Signature("launch", None, "launch", {"start": 1}, {})
    return [*keys, "launch"]


def _layer_signature(features: GroupFeatures, choice: Choice) -> _Signature:
    device, width, kind = choice.device, BYTES_PER_ELEMENT[choice.precision], features.kind
    amounts = {
        "start": 1,
        "macs": features.macs * width / 2,
        "idle": features.idle_macs * width / 2,
        "depthwise": features.depthwise_macs * width / 2,
        "activations": features.activations * width,
        "weights": features.weights * width,
        "pointwise": features.pointwise * width,
        "scattered": features.scattered,
    }
    if kind == "Concat" and device == "dla":  # its producers mostly write it in place
        amounts = {component: amount / 10 for component, amount in amounts.items()}
    shape = features.output_shape
    channels = shape[1] if len(shape) > 1 else 1
    pixels = math.prod(shape[2:])
    effects: _Effects = {
        (device, kind): 0.15 if kind == "conv" else 0.5,
        (choice, kind): 0.1 if kind == "conv" else 0.2,
        (device, "window", min(features.window, 10)): 0.1,
        (device, "channels", channels.bit_length()): 0.07,
        (device, "pixels", pixels.bit_length() // 2): 0.07,
    }
    return _Signature(device, choice.precision, kind, amounts, effects)


def _conversion_signature(tensor: Tensor, written: Choice, read: Choice) -> _Signature:
    """Describe a copy. Within a device, it counts as one more layer that only moves data."""
    width = BYTES_PER_ELEMENT[written.precision] + BYTES_PER_ELEMENT[read.precision]
    amounts = {"start": 1, "activations": padded_size(tensor) * width}
    if written.device == read.device:
        kind = "reformat" if tensor.is_float else "view"
        return _Signature(read.device, read.precision, kind, amounts, {(read.device, kind): 0.5})
    return _Signature("transfer", read.device, "transfer", amounts, {(written, read): 0.1})


def _component_ms(signature: _Signature) -> dict[Hashable, float]:
    """Return each component's time at its nominal rate, with the name of that rate as the key."""
    resource = signature.resource
    return {
        (resource, signature.mode, component): amount * _RATES[resource][component] / 1e6
        for component, amount in signature.amounts.items()
    }


def _is_dla_fp16_arithmetic(resource: str, mode: Hashable, component: str) -> bool:
    return (resource, mode) == ("dla", "fp16") and component in ("macs", "idle", "depthwise")


def _rate_effects(rate: tuple[str, Hashable, str], slowdown_sd: float) -> _Effects:
    """Return the random effects on a log rate, from the whole board's down to the rate's own."""
    resource, mode, component = rate
    return {
        "board": 2.0,
        resource: 0.7,
        (resource, component): 0.7,
        (resource, mode, component): 0.25,
        "slowdown": slowdown_sd if _is_dla_fp16_arithmetic(resource, mode, component) else 0.0,
    }


def _matrix(rows: Sequence[Mapping[Any, float]]) -> tuple[Floats, list[Any]]:
    """Return sparse rows as a dense matrix with a column for each key, and the columns' keys."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    column_of = {key: column for column, key in enumerate(keys)}
    matrix = np.zeros((len(rows), len(keys)))
    for index, row in enumerate(rows):
        matrix[index, [column_of[key] for key in row]] = list(row.values())
    return matrix, keys
