"""The cautions of `check`: what its verdicts on single nodes do not show.

Each kind of caution is one function. To add a kind, write its function and list it in `_KINDS`.
"""

from collections.abc import Callable, Iterator

from dlasplit.changes import by_operator
from dlasplit.explain.check.dla_support import DlaSupport
from dlasplit.explain.records import Caution
from dlasplit_spaces.dla.known_build_failures import is_huge_convolution, odd_group_width
from dlasplit_spaces.dla.normalization import Normalization, input_normalizations
from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.dla.table import DIV_AND_POW
from dlasplit_spaces.graph.partition import dla_subgraphs
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.model.lowering.parsers import ADDED_OPERATORS
from dlasplit_spaces.text import count, first_few


def cautions_of(graph: Graph, support: DlaSupport) -> tuple[Caution, ...]:
    """Return every caution that applies to the model, those about the whole file first."""
    return tuple(caution for kind in _KINDS for caution in kind(graph, support))


def _quantized_file(graph: Graph, support: DlaSupport) -> Iterator[Caution]:
    if graph.quantized and support.probe.typing == "strong":
        yield Caution(
            "This file has Q/DQ nodes, and the DLA needs them on every tensor, without zero points "
            "or INT32 biases. `dlasplit search` keeps their scales, and places them anew for each "
            "plan. The verdicts here are for the model without them."
        )
        return
    if not graph.scales:
        if graph.quantized:
            yield Caution(
                "The DLA refuses this file as it is: its weights pass through Q/DQ nodes. "
                "`dlasplit search` turns them back into floats. They give no scales for the other "
                "tensors, so INT8 needs --calib. The verdicts here are for the model without them."
            )
        return
    yield Caution(
        "The DLA refuses this file as it is: it has Q/DQ nodes, and TensorRT runs the layers that "
        "they quantize on the GPU. `dlasplit search` takes the Q/DQ nodes out and turns them into "
        "INT8 scales. The verdicts here are for the model without them."
    )


def _changed_nodes(graph: Graph, support: DlaSupport) -> Iterator[Caution]:
    """Name the nodes that preparing the model lowered or removed."""
    own_build = "For a build of your own, use the file that `dlasplit rewrite --skip all` writes."
    if lowered := [node for node in graph.changed if node.parts]:
        yield Caution(
            f"As it is, this file has nodes that TensorRT 8.5 rejects or silently misreads: "
            f"{by_operator(lowered)}. The verdicts are for the model as a search lowers it, in "
            f"opset {graph.opset}. {own_build}",
            tuple(node.name for node in lowered),
        )
    if removed := [node for node in graph.changed if not node.parts]:
        yield Caution(
            f"The verdicts leave out what does nothing, as a search does: {by_operator(removed)}. "
            f"{own_build}",
            tuple(node.name for node in removed),
        )


def for_older_parsers(graph: Graph, support: DlaSupport) -> Iterator[Caution]:
    """Name the operators that JetPack 5's TensorRT lacks, if no board was asked.

    The default rules are those of JetPack 6, but the user's board may have JetPack 5.
    """
    newer = [node for node in graph.nodes if node.op in ADDED_OPERATORS]
    if newer and support.by_rules:
        yield Caution(
            f"TensorRT 8.5, which JetPack 5 has, lacks {first_few(sorted({n.op for n in newer}))}. "
            "A search lowers the model for its own board. To check or rewrite it for JetPack 5, "
            "give --board sim:agx-orin@8.5 or sim:agx-xavier.",
            tuple(node.name for node in newer),
        )


def _too_many_subgraphs(graph: Graph, support: DlaSupport) -> Iterator[Caution]:
    cap = support.probe.max_subgraphs
    subgraphs = dla_subgraphs(graph, graph.named.keys() - support.refusals.keys())
    if len(subgraphs) > cap:
        yield Caution(
            f"A DLA core takes {cap} subgraphs, so TensorRT will move {len(subgraphs) - cap} to "
            "the GPU, ordinary layers and all. Fix the causes that cut the graph, or let a search "
            "choose."
        )


def _odd_groups(graph: Graph, support: DlaSupport) -> Iterator[Caution]:
    """Name the grouped convolutions whose number of channels per group is no power of two."""
    widths = {node.name: odd_group_width(graph, node) for node in graph.nodes}
    for width in sorted({width for width in widths.values() if width}):
        names = tuple(name for name in widths if widths[name] == width)
        yield Caution(
            f"{count(len(names), 'grouped convolution')} with {width} channels per group, which is "
            "no power of two. From TensorRT 8.6 on, 24 per group are reported to cost RegNetX a "
            f"quarter of its GPU speed. Pad the groups to {1 << width.bit_length()}, as "
            "`dlasplit rewrite` does between two plain convolutions.",
            names,
        )


def _only_in_int8(graph: Graph, support: DlaSupport) -> Iterator[Caution]:
    in_fp16 = refusals(graph, support.target, "fp16")
    only_in_fp16 = in_fp16.keys() - refusals(graph, support.target).keys()
    if names := tuple(n.name for n in _accepted(graph, support) if n.name in only_in_fp16):
        yield Caution(
            f"The DLA takes {count(len(names), 'layer')} only in INT8. "
            f"In FP16, {in_fp16[names[0]].reason}.",
            names,
        )


def _huge_convolutions(graph: Graph, support: DlaSupport) -> Iterator[Caution]:
    accepted = _accepted(graph, support)
    if names := tuple(node.name for node in accepted if is_huge_convolution(graph, node)):
        yield Caution(
            f"{count(len(names), 'convolution')} may fall back while the engine is built: one of "
            "this size is reported to have been too large, though it kept every published limit. "
            "A search splits such a layer once a build has refused it.",
            names,
        )


def _accepted_div_and_pow(graph: Graph, support: DlaSupport) -> Iterator[Caution]:
    """Name the Div and Pow nodes that a board accepts one by one, though the rules refuse them."""
    if names := tuple(n.name for n in _accepted(graph, support) if n.op in DIV_AND_POW):
        yield Caution(
            f"The board accepts {count(len(names), 'Div or Pow node')}, but such nodes are "
            "reported to fall back in an FP16 build on TensorRT 10.3. INT8 is unknown. A search "
            "reads back where they run. A division by a constant, or a square, can become a Mul.",
            names,
        )


def _input_normalization(graph: Graph, support: DlaSupport) -> Iterator[Caution]:
    """Advise folding a normalization away only where some of it is, or may be, on the GPU."""
    for normalization in input_normalizations(graph):
        names = tuple(node.name for node in normalization.nodes)
        subtractions = tuple(
            node.name
            for node in normalization.nodes
            if node.op == "Sub" and node.name not in support.refusals
        )
        may_fall_back = bool(subtractions) and support.target.chip == "xavier"
        if may_fall_back:
            yield Caution(
                "A Sub of a constant at the model's input may fall back to the GPU. That rests on "
                "one report, from a Xavier NX with TensorRT 8.5.2.",
                subtractions,
            )
        if may_fall_back or any(name in support.refusals for name in names):
            yield Caution(
                f"The input's normalization ({count(len(names), 'node')}) can be folded away. "
                f"{_how_to_fold(normalization)}",
                names,
            )


def _how_to_fold(normalization: Normalization) -> str:
    if not normalization.convolutions:
        return "Do it in your preprocessing instead."
    return "`dlasplit rewrite` folds it into the first convolution (normalization)."


def _accepted(graph: Graph, support: DlaSupport) -> list[Node]:
    return [node for node in graph.nodes if node.name not in support.refusals]


_KINDS: tuple[Callable[[Graph, DlaSupport], Iterator[Caution]], ...] = (
    _quantized_file,
    _changed_nodes,
    for_older_parsers,
    _too_many_subgraphs,
    _odd_groups,
    _only_in_int8,
    _huge_convolutions,
    _accepted_div_and_pow,
    _input_normalization,
)
