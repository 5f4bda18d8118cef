"""In words, what preparation and a plan change beside the placement of layers."""

from collections import Counter
from collections.abc import Iterable, Iterator

from dlasplit_spaces.graph.records import ChangedNode, Graph
from dlasplit_spaces.plan import BuildOptions
from dlasplit_spaces.text import some


def preparation_notes(graph: Graph) -> Iterator[str]:
    """Yield a sentence on the nodes that were removed, and one on those that were lowered."""
    if removed := [node for node in graph.changed if not node.parts]:
        yield f"Removed what does nothing: {by_operator(removed)}."
    if lowered := [node for node in graph.changed if node.parts]:
        yield f"Lowered for TensorRT's parser, in opset {graph.opset}: {by_operator(lowered)}."


def by_operator(nodes: Iterable[ChangedNode]) -> str:
    """Count nodes as in `17 LayerNormalization, 1 ReduceMean`."""
    counts = Counter(node.op for node in nodes).most_common()
    return some([f"{number} {op}" for op, number in counts], 6)


def changes_in(rewrites: tuple[str, ...], options: BuildOptions, usual: BuildOptions) -> list[str]:
    ports = [f"{port.tensor} as {port}" for port in options.io]
    level, kib = options.optimization_level, options.dla_sram_kib
    told = {
        f"rewritten by {', '.join(rewrites)}": rewrites,
        ", ".join(ports)
        if len(ports) <= 3
        else f"{some([p.tensor for p in options.io])} packed": ports,
        f"optimization level {level}": level != usual.optimization_level,
        f"{kib} KiB of DLA SRAM": kib != usual.dla_sram_kib,
        "sparse weights": options.sparse_weights > usual.sparse_weights,
        "dense weights": options.sparse_weights < usual.sparse_weights,
    }
    return [words for words, holds in told.items() if holds]
