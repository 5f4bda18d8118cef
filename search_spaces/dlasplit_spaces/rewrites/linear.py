"""A rewrite of a Linear layer on channels-last data as a convolution on channels-first data."""

from dlasplit_spaces.graph.fusion import POINTWISE
from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.rewrites.dense import dense_layer
from dlasplit_spaces.rewrites.patch import Patch, View

_TO_FIRST, _TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def linear(view: View, node: Node) -> Patch | None:
    """Replace a MatMul over the last axis of a 4-D tensor by a 1x1 Conv between two Transposes.

    The pointwise nodes behind it move in front of the second Transpose. Each Transpose cancels an
    opposite one beside it, so a chain of such layers keeps none between them.
    """
    if node.op != "MatMul" or len(view.layer(node).shape()) != 4:
        return None
    if not (dense := dense_layer(view, node)) or _follows_another(view, node):
        return None
    nodes, weights, bias = dense
    following = _pointwise_after(view, nodes[-1].outputs[0])
    (end,) = [*nodes, *following][-1].outputs
    before, after = view.graph.producer.get(node.inputs[0]), view.sole_reader(end)
    before = before if _is_transpose(view, before, _TO_LAST) else None
    after = after if _is_transpose(view, after, _TO_FIRST) else None
    patch = Patch(view, [*nodes, *following, *filter(None, (before, after))])
    x = before.inputs[0] if before else patch.op("Transpose", node.inputs[0], perm=_TO_FIRST)
    names = {end: after.outputs[0] if after else None}
    first = nodes[-1].outputs[0]
    moved = {first: patch.conv(x, weights[:, :, None, None], bias, names.get(first))}
    for step in following:
        inputs = (moved.get(name) or _channels_first(patch, name) for name in step.inputs)
        (result,) = step.outputs
        moved[result] = patch.op(step.op, *inputs, out=names.get(result), **step.attributes)
    patch.within = {new: old for old, new in moved.items()} | {x: node.inputs[0]}
    if not after:
        patch.op("Transpose", moved[end], out=end, perm=_TO_LAST)
    return patch


def _follows_another(view: View, node: Node) -> bool:
    """Tell whether a layer should wait for a later pass, to cancel another's last Transpose."""
    source = view.graph.producer.get(node.inputs[0])
    while source and source.op in POINTWISE:
        source = view.graph.producer.get(view.graph.activations(source)[0])
    return bool(source and source.op == "MatMul" and dense_layer(view, source))


def _is_transpose(view: View, node: Node | None, order: tuple[int, ...]) -> bool:
    return bool(node and node.op == "Transpose" and view.layer(node).integers("perm") == order)


def _pointwise_after(view: View, tensor: str) -> list[Node]:
    shape = view.graph.tensors[tensor].shape
    return view.chain_after(
        tensor,
        lambda node: (
            node.op in POINTWISE - {"BatchNormalization"} and view.layer(node).result == shape
        ),
    )


def _channels_first(patch: Patch, name: str) -> str:
    """Return a constant that broadcasts over channels-first data as it did over channels-last."""
    if not name or patch.view.graph.tensors[name].shape == ():
        return name
    values = patch.view.values(name)
    return patch.constant(values.reshape((1, 1, 1, 1, *values.shape)[-4:]).transpose(_TO_FIRST))
