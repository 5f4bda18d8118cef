"""Strong typing: each layer's precision follows from the types and the Q/DQ layers around it."""

CONVERSIONS = ("CAST", "QUANTIZE", "DEQUANTIZE")

_WEIGHTED = ("CONVOLUTION", "DECONVOLUTION", "MATRIX_MULTIPLY")
_POINTWISE = ("ACTIVATION", "ELEMENTWISE", "SCALE")


def objection(network):
    """The real builder refuses a layer whose float inputs differ in type."""
    for layer in network._layers:
        kinds = {tensor.dtype.name for tensor in layer._inputs} & {"FLOAT", "HALF"}
        if len(kinds) > 1:
            return f"4: Error Code 4: API Usage Error ({layer.name}: its inputs differ in type.)"
    return None


def fold_conversions(network):
    """Give each layer its precision, and take the conversions out of the network.

    A layer then reads its tensors as they were written, and `_converters` names what lay between.
    """
    writers = {tensor: layer for layer in network._layers for tensor in layer._outputs}
    readers = {}
    for layer in network._layers:
        for tensor in layer._inputs:
            readers.setdefault(tensor, []).append(layer)
    kept = [layer for layer in network._layers if layer._kind not in CONVERSIONS]
    for layer in kept:
        sources = [writers.get(tensor) for tensor in layer._inputs if not tensor._constant]
        is_fed = bool(sources) and all(one and one._kind == "DEQUANTIZE" for one in sources)
        is_fused = layer._kind in _POINTWISE and any(
            getattr(one, "_precision", None) == "INT8" for one in sources
        )
        is_int8 = is_fused or (is_fed and (layer._kind in _WEIGHTED or _feeds_q(layer, readers)))
        own = layer._outputs[0].dtype.name
        layer._precision = "INT8" if is_int8 else own if own == "HALF" else "FLOAT"
    for layer in kept:
        traced = [_traced(tensor, writers) for tensor in layer._inputs]
        layer._inputs = [tensor for tensor, _ in traced]
        layer._converters = dict(traced)
    for output in network._outputs:
        _traced(output, writers)[0]._fill(name=output.name)
    network._layers = kept


def _feeds_q(layer, readers):
    following = [reader for tensor in layer._outputs for reader in readers.get(tensor, ())]
    return bool(following) and all(
        one._kind == "QUANTIZE" or (one._kind in _POINTWISE and _feeds_q(one, readers))
        for one in following
    )


def _traced(tensor, writers):
    names = []
    while tensor in writers and writers[tensor]._kind in CONVERSIONS:
        names.insert(0, writers[tensor].name)
        tensor = writers[tensor]._inputs[0]
    return tensor, names
