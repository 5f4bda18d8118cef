"""Finding the nodes that need FP32 whatever the samples show."""

from dlasplit_spaces.graph.records import Graph

_GIVING_INDICES = frozenset({"TopK", "ArgMax", "ArgMin", "NonZero", "NonMaxSuppression"})


def needing_fp32(graph: Graph) -> set[str]:
    """Return the nodes that compute with indices as floats, or that the model itself widens.

    FP16 holds whole numbers only up to 2,048. And a model in FP16 casts a tensor to FP32 because
    FP16 will not do there. Either reason holds up to the next layer with weights.
    """
    indices, wide, found = set[str](), set[str](), set[str]()
    for node in (node for node in graph.nodes if not node.macs):
        integers = {name for name in node.outputs if not graph.tensors[name].is_float}
        floats = {name for name in node.outputs if graph.tensors[name].dtype == "float32"}
        if node.op in _GIVING_INDICES or not indices.isdisjoint(node.inputs):
            indices |= integers
        is_start = node.op == "Cast" and (
            node.inputs[0] in indices or graph.tensors[node.inputs[0]].dtype == "float16"
        )
        is_inside = not wide.isdisjoint(node.inputs)
        if is_inside or (is_start and any(graph.readers[name] for name in floats)):
            wide |= floats
            found.add(node.name)
    return found
