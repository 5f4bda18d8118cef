"""A rewrite that folds the scale and the shift of a model's input into its first convolutions."""

import numpy as np

from dlasplit_spaces.dla.normalization import input_normalizations
from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.rewrites.arithmetic import scale_and_shift
from dlasplit_spaces.rewrites.patch import Array, Convolution, Patch, View


def input_normalization(view: View, node: Node) -> Patch | None:
    """Move an input's normalization into the weights and the bias of each Conv that reads it.

    A Conv pads with zeros after the shift, so its border gets less of that shift than its middle.
    The difference is added to its result as a constant.
    """
    if node.op not in ("Add", "Sub", "Mul", "Div"):
        return None
    found = next((one for one in input_normalizations(view.graph) if one.nodes[0] is node), None)
    convs = [view.convolution(reader) for reader in found.convolutions] if found else []
    if not found or not convs or not all(convs):
        return None
    path = [node]
    while (reader := view.sole_reader(path[-1].outputs[0])) and reader.op != "Conv":
        path.append(reader)
    is_broadcast = any(
        view.layer(n).result != view.graph.tensors[view.graph.activations(n)[0]].shape
        for n in found.nodes
    )
    if is_broadcast or any(step.op == "Cast" for step in path):
        return None
    channels = view.layer(found.convolutions[0]).shape()[1]
    scale, shift = scale_and_shift(view, found.nodes, channels)
    if not np.isfinite(scale).all():
        return None
    patch = Patch(view, [*found.convolutions, *path])
    (x,) = view.graph.activations(node)
    for step in (step for step in path if step not in found.nodes):
        x = patch.op(step.op, x, *step.inputs[1:], out=None, **step.attributes)
    for conv in filter(None, convs):
        _add_folded(patch, conv, x, scale, shift)
    return patch


def without_border(view: View, node: Node) -> Patch | None:
    """Fold an input's normalization only where that adds no constant for a Conv's border."""
    patch = input_normalization(view, node)
    return patch if patch and all(new.op_type != "Add" for new in patch.nodes) else None


def _add_folded(patch: Patch, conv: Convolution, x: str, scale: Array, shift: Array) -> None:
    def by_filter(values: Array) -> Array:
        """Return, for each filter, the values of the input channels that it reads."""
        of_groups = values.reshape(conv.groups, -1)
        return of_groups.repeat(len(conv.weights) // conv.groups, axis=0)[:, :, None, None]

    taps = (conv.weights * by_filter(shift)).sum(axis=1)
    missing = np.einsum("oij,ih,jw->ohw", taps, *_inside(patch.view, conv))
    missing -= taps.sum(axis=(1, 2))[:, None, None]
    is_uniform = not any(conv.window["pads"]) or not shift.any()
    (out,) = conv.node.outputs
    y = patch.conv(
        x,
        conv.weights * by_filter(scale),
        conv.bias + taps.sum(axis=(1, 2)),
        out if is_uniform else None,
        group=conv.groups,
        **conv.window,
    )
    if not is_uniform:
        patch.op("Add", y, patch.constant(missing[None]), out=out)


def _inside(view: View, conv: Convolution) -> list[Array]:
    """Return, for rows and for columns, whether each tap of each window lies on the image."""
    layer, masks = view.layer(conv.node), []
    for axis in range(2):
        taps = np.arange(layer.kernel[axis]) * layer.dilations[axis] - layer.pads[axis]
        places = taps[:, None] + np.arange(layer.result[2 + axis]) * layer.strides[axis]
        masks.append(((places >= 0) & (places < layer.shape()[2 + axis])).astype(np.float64))
    return masks
