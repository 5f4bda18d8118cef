"""Predicting which nodes TensorRT fuses into one kernel."""

from collections.abc import Callable, Hashable

from dlasplit_spaces.graph.records import Graph, Node

_WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
_SUMS = frozenset({"Add", "Sum"})
_ARITHMETIC = _SUMS | frozenset({"Sub", "Mul", "Div", "Pow", "Max", "Min"})
ACTIVATIONS = frozenset(
    {"Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Elu"}
    | {"Selu", "Softplus", "Softsign", "Gelu", "Mish", "Erf", "Abs", "Neg", "Exp", "Log", "Sqrt"}
)
POINTWISE = _ARITHMETIC | ACTIVATIONS | {"BatchNormalization"}
SHUFFLES = frozenset({"Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity"})


def fuse(graph: Graph, kind: Callable[[Node], Hashable]) -> list[tuple[Node, ...]]:
    """Gather the nodes into fused runs, in an order in which the runs can execute.

    A convolution or matrix product takes in the scale, residual sum and activation behind it;
    pointwise nodes join each other, and so do shuffles. Only nodes of equal `kind` are joined, and
    only the last node of a run is read from outside it.
    """
    runs: list[list[Node]] = []
    taken: set[str] = set()
    for node in graph.nodes:
        if node.name in taken:
            continue
        run = [node]
        while (more := _followers(graph, run)) and all(
            other.name not in taken and kind(other) == kind(node) for other in more
        ):
            run += more
        taken.update(member.name for member in run)
        runs.append(run)
    position = {node.name: index for index, node in enumerate(graph.nodes)}
    return sorted((tuple(run) for run in runs), key=lambda run: position[run[-1].name])


def _followers(graph: Graph, run: list[Node]) -> tuple[Node, ...]:
    """Return the readers of a run's result if they can all join the run, and else nothing."""
    first, last = run[0], run[-1]
    if len(last.outputs) != 1 or last.outputs[0] in graph.outputs:
        return ()
    readers = graph.readers[last.outputs[0]]
    if first.op in SHUFFLES:
        return readers if len(readers) == 1 and readers[0].op in SHUFFLES else ()
    if first.op not in _WEIGHTED and first.op not in POINTWISE:
        return ()
    if _is_gate(graph, last.outputs[0], readers):
        return readers
    if len(readers) != 1 or readers[0].op not in POINTWISE:
        return ()
    if len(graph.activations(readers[0])) == 1 or _is_residual_sum(graph, run, readers[0]):
        return readers
    return ()


def _is_gate(graph: Graph, tensor: str, readers: tuple[Node, ...]) -> bool:
    """Return whether the readers compute `x * f(x)`, as SiLU and HardSwish are exported."""
    if len(readers) != 2:
        return False
    gate, product = readers
    return (
        gate.op in ACTIVATIONS
        and product.op == "Mul"
        and set(product.inputs) == {tensor, gate.outputs[0]}
        and graph.readers[gate.outputs[0]] == (product,)
        and gate.outputs[0] not in graph.outputs
    )


def _is_residual_sum(graph: Graph, run: list[Node], reader: Node) -> bool:
    """Return whether `reader` is the run's first sum of two tensors of the same shape."""
    shapes = {graph.tensors[name].shape for name in graph.activations(reader)}
    return (
        reader.op in _SUMS
        and len(shapes) == 1
        and not any(node.op in _SUMS and len(graph.activations(node)) > 1 for node in run)
    )
