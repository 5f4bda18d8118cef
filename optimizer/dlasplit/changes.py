"""Describing in words what preparation and a plan change, beside the placement of layers."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from dlasplit_spaces.graph.records import ChangedNode, Graph
from dlasplit_spaces.plan import CUT_ENDS, BuildOptions
from dlasplit_spaces.text import first_few


def preparation_notes(graph: Graph) -> Iterator[str]:
    """Yield a sentence on the nodes that were removed, and one on those that were lowered."""
    if removed := [node for node in graph.changed if not node.parts]:
        yield f"Removed what does nothing: {by_operator(removed)}."
    if lowered := [node for node in graph.changed if node.parts]:
        yield f"Lowered for TensorRT's parser, in opset {graph.opset}: {by_operator(lowered)}."


def by_operator(nodes: Iterable[ChangedNode]) -> str:
    """Count nodes as in `17 LayerNormalization, 1 ReduceMean`."""
    return count_operators((node.op for node in nodes), most=6)


def count_operators(ops: Iterable[str], *, most: int) -> str:
    """Say how often each operator occurs, for the `most` commonest ones."""
    return first_few([f"{number} {op}" for op, number in Counter(ops).most_common()], most)


def beyond_placement(
    rewrites: tuple[str, ...], options: BuildOptions, *, has_dla: bool
) -> list[str]:
    """List a plan's rewrites, and its unusual build options that have any effect."""
    effective = options if has_dla else replace(options, adjust_for_dla=False)
    return changes_in(rewrites, effective, BuildOptions())


def changes_in(rewrites: tuple[str, ...], options: BuildOptions, usual: BuildOptions) -> list[str]:
    """List a plan's rewrites, and the build options in which it differs from the usual ones."""
    exact = [name for name in rewrites if name != CUT_ENDS]
    changes = [f"rewritten by {', '.join(exact)}"] if exact else []
    changes += ["cut at its ends"] if CUT_ENDS in rewrites else []
    changes += ["built for the DLA alone"] if options.dla_only else []
    if options.dla_only and options.io:
        changes.append(f"I/O in {', '.join(dict.fromkeys(map(str, options.io)))}")
    elif len(options.io) > 3:
        changes.append(f"{first_few([port.tensor for port in options.io])} packed")
    elif options.io:
        changes.append(", ".join(f"{port.tensor} as {port}" for port in options.io))
    if options.optimization_level != usual.optimization_level:
        changes.append(f"optimization level {options.optimization_level}")
    if options.dla_sram_kib != usual.dla_sram_kib:
        changes.append(f"{options.dla_sram_kib} KiB of DLA SRAM")
    if options.sparse_weights != usual.sparse_weights:
        changes.append("sparse weights" if options.sparse_weights else "dense weights")
    if options.adjust_for_dla != usual.adjust_for_dla:
        changes.append(f"{'' if options.adjust_for_dla else 'not '}adjusted for the DLA")
    return changes
