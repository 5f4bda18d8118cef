"""The rewritten variants of a model that a search chooses among.

Rewrites for one device work together: a pool on the DLA is of little use while the activation
behind it is refused. So they are enabled by device, but for the few that get a variant each.
"""

import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import GPU_REWRITES, Device
from dlasplit_spaces.rewrites.apply import AppliedRewrite, rewrite_model
from dlasplit_spaces.rewrites.catalog import REWRITES, Rewrite, Use
from dlasplit_spaces.space.records import Pin


class ModelVariant(NamedTuple):
    """A prepared model file with its graph, the rewrites that made it, and its nodes' pins."""

    model: Path
    graph: Graph
    pins: Mapping[str, Pin]
    applied: tuple[AppliedRewrite, ...] = ()

    @property
    def rewrites(self) -> tuple[str, ...]:
        used = {step.rewrite for step in self.applied}
        return tuple(rewrite.name for rewrite in REWRITES if rewrite.name in used)

    @property
    def needs_dla(self) -> bool:
        return any(name not in GPU_REWRITES for name in self.rewrites)


def rewritten_variants(
    own: ModelVariant, enabled: Collection[str], folder: Path
) -> Iterator[ModelVariant]:
    """Write the variants for the DLA, for the GPU and for both to `folder`, and yield them.

    A variant is left out if none of its `enabled` rewrites applies to the model.
    """
    of_dla, of_gpu = _chosen(enabled, "dla", "together"), _chosen(enabled, "gpu", "together")
    for_gpu = _rewritten(own, of_gpu, folder / "model-for-gpu.onnx")
    for_dla = _rewritten(own, of_dla, folder / "model-for-dla.onnx")
    both = for_gpu and for_dla and _rewritten(for_gpu, of_dla, folder / "model-for-both.onnx")
    further = _further(for_dla or own, of_dla, enabled, folder / "model-for-dla.onnx")
    return (variant for variant in (for_dla, for_gpu, both, *further) if variant)


def variants_to_cut(
    own: ModelVariant, enabled: Collection[str], folder: Path, *, for_dla_only: bool
) -> Iterator[ModelVariant]:
    """Write the models from which engines without ends, or without the GPU, are then made.

    The first has the usual rewrites for the DLA, and is a plain copy if none applies.
    """
    chosen, model = _chosen(enabled, "dla", "together"), folder / "model-whole.onnx"
    if for_dla_only:
        chosen = [one._replace(match=one.match_dla_only or one.match) for one in chosen]
        chosen += _chosen(enabled, "dla", "dla-only")
    first = _rewritten(own, chosen, model) or own._replace(model=shutil.copyfile(own.model, model))
    return iter([first, *_further(first, chosen, enabled, model)])


def _chosen(enabled: Collection[str], helps: Device, *uses: Use) -> list[Rewrite]:
    return [r for r in REWRITES if r.helps == helps and r.use in uses and r.name in enabled]


def _further(
    base: ModelVariant, usual: Sequence[Rewrite], enabled: Collection[str], named_like: Path
) -> Iterator[ModelVariant]:
    """Yield a variant of `base` for each rewrite that gets one of its own."""
    for rewrite in _chosen(enabled, "dla", "apart", "once-refused"):
        model = named_like.with_stem(f"{named_like.stem}-{rewrite.name}")
        variant = _rewritten(base, [*usual, rewrite], model)
        if variant and rewrite.name in variant.rewrites:
            yield variant
        elif variant:
            model.unlink()


def _rewritten(base: ModelVariant, chosen: Sequence[Rewrite], model: Path) -> ModelVariant | None:
    """Apply rewrites to a copy of `base`, if any of them match."""
    if not chosen:
        return None
    pins = dict(base.pins)
    graph, applied = rewrite_model(shutil.copyfile(base.model, model), base.graph, chosen, pins)
    if not applied:
        model.unlink()
        return None
    kept = {name: pin for name, pin in pins.items() if name in graph.named}
    return ModelVariant(model, graph, kept, (*base.applied, *applied))
