"""A rewrite for the padding of a ConvTranspose, which the DLA does not support."""

from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.rewrites.patch import Patch, View


def padded_deconvolution(view: View, node: Node) -> Patch | None:
    """Replace a ConvTranspose's padding, which only crops its result, by a Slice."""
    layer = view.layer(node)
    if node.op != "ConvTranspose" or len(layer.result) != 4 or not any(layer.pads):
        return None
    if layer.integers("output_shape"):
        return None
    patch = Patch(view, [node])
    attributes = {**node.attributes, "pads": [0] * 4}
    attributes.pop("auto_pad", None)
    # What `output_padding` adds at the end is there anyway, as far as the padding had cut it off.
    extra = zip(layer.integers("output_padding") or (0, 0), layer.pads[2:], strict=True)
    attributes["output_padding"] = [max(0, added - cut) for added, cut in extra]
    whole = patch.op("ConvTranspose", *node.inputs, out=None, **attributes)
    spans = zip((2, 3), layer.pads, layer.result[2:], strict=False)
    patch.slice(
        whole, {axis: (start, start + size) for axis, start, size in spans}, node.outputs[0]
    )
    return patch
