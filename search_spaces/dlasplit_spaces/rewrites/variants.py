"""The rewritten variants of a model that a search chooses among.

Rewrites for one device work together: a pool on the DLA is of little use while the activation
behind it is refused. So they are enabled by device, which makes three rewritten variants at most.
"""

import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import GPU_REWRITES, Device
from dlasplit_spaces.rewrites.apply import rewrite_model
from dlasplit_spaces.rewrites.catalog import REWRITES
from dlasplit_spaces.space.records import Pin


class ModelVariant(NamedTuple):
    """A prepared model file with its graph, the rewrites that made it, and its nodes' pins."""

    model: Path
    graph: Graph
    rewrites: tuple[str, ...]
    pins: Mapping[str, Pin]

    @property
    def needs_dla(self) -> bool:
        return any(name not in GPU_REWRITES for name in self.rewrites)


def rewritten_variants(
    own: ModelVariant, enabled: Collection[str], folder: Path
) -> Iterator[ModelVariant]:
    """Write the variants for the DLA, for the GPU and for both to `folder`, and return them.

    A variant is left out if none of its `enabled` rewrites applies to the model.
    """
    for_gpu = _rewritten(own, "gpu", enabled, folder / "model-for-gpu.onnx")
    for_dla = _rewritten(own, "dla", enabled, folder / "model-for-dla.onnx")
    both = (
        for_gpu and for_dla and _rewritten(for_gpu, "dla", enabled, folder / "model-for-both.onnx")
    )
    return (variant for variant in (for_dla, for_gpu, both) if variant)


def _rewritten(
    base: ModelVariant, helps: Device, enabled: Collection[str], model: Path
) -> ModelVariant | None:
    """Apply the enabled rewrites for one device to a copy of `base`, if any of them match."""
    chosen = [r for r in REWRITES if r.helps == helps and r.name in enabled]
    if not chosen:
        return None
    pins = dict(base.pins)
    graph, applied = rewrite_model(shutil.copyfile(base.model, model), base.graph, chosen, pins)
    if not applied:
        model.unlink()
        return None
    used = {*base.rewrites, *(record.rewrite for record in applied)}
    names = tuple(rewrite.name for rewrite in REWRITES if rewrite.name in used)
    kept = {name: pin for name, pin in pins.items() if name in graph.named}
    return ModelVariant(model, graph, names, kept)
