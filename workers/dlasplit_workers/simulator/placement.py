"""Where the simulated builder puts each node, whatever was asked."""

from collections.abc import Collection, Container, Mapping

from dlasplit_spaces.dla.known_build_failures import is_huge_convolution, is_reshape_beside_slice
from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.dla.table import ALWAYS_FP16
from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.graph.fusion import fuse
from dlasplit_spaces.graph.partition import dla_subgraphs
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.plan import Choice, Plan, Precision
from dlasplit_spaces.typed.choices import typed_choices

Subgraphs = tuple[tuple[str, ...], ...]

_NO_INT8 = frozenset({*ALWAYS_FP16, "LayerNormalization", "InstanceNormalization"})


class Placer:
    """The simulated builder's decisions on one graph. All but the cap apply to whole fused runs.

    `calibrated` holds the tensors that have an INT8 scale, or is `None` if all do. `refuse_late`
    names further nodes to refuse for no reason given.
    """

    def __init__(
        self,
        graph: Graph,
        target: Target,
        calibrated: Container[str] | None = None,
        refuse_late: Collection[str] = (),
    ) -> None:
        self.graph = graph
        self.target = target
        self._calibrated = calibrated
        self.refusals = refusals(graph, target)
        """The nodes that the DLA rules refuse, which a probe therefore reports."""

        self.runs = fuse(graph, kind=lambda node: node.name in self.refusals)
        late = {*refuse_late, *(node.name for node in graph.nodes if _fails_late(graph, node))}
        self.late_refusals: Mapping[Precision, frozenset[str]] = {
            "fp16": self._whole_runs({*late, *refusals(graph, target, "fp16")}),
            "int8": self._whole_runs({*late, *refusals(graph, target, "int8")}),
        }
        """The nodes that pass the probe and yet end on the GPU, by the precision they run in."""

        self._without_int8 = {
            node.name
            for run in self.runs
            if run[0].op in _NO_INT8
            or (target.typing == "weak" and not _has_scales(graph, run, calibrated))
            for node in run
        }

    def granted(self, name: str, asked: Choice) -> Choice:
        """Return the choice that a node really gets, if the plan keeps within the subgraph cap."""
        if asked.precision == "int8" and name in self._without_int8:
            asked = Choice(asked.device, "fp16")
        if asked.device == "dla" and (
            asked.precision == "fp32"
            or name in self.refusals
            or name in self.late_refusals[asked.precision]
        ):
            return Choice("gpu", asked.precision)
        return asked

    def place(self, plan: Plan) -> tuple[dict[str, Choice], Subgraphs]:
        """Return each node's real choice, and the DLA's subgraphs.

        An automatic plan asks the same of every node, so it needs no case of its own: the DLA gets
        all that it takes, however many pieces that makes, up to the cap.
        """
        asked = self._under_strong_typing(plan) if self.target.typing == "strong" else plan.layers
        placement = {name: self.granted(name, asked[name]) for name in self.graph.named}
        subgraphs = self._subgraphs(placement)
        if len(subgraphs) <= self.target.max_subgraphs:
            return placement, subgraphs
        # TensorRT does not simply keep the first subgraphs. Here those with most arithmetic stay.
        for excess in sorted(subgraphs, key=self._macs, reverse=True)[self.target.max_subgraphs :]:
            placement.update({name: Choice("gpu", placement[name].precision) for name in excess})
        return placement, self._subgraphs(placement)

    def _under_strong_typing(self, plan: Plan) -> dict[str, Choice]:
        """Return the choices of the plan's typed model.

        A study of TensorRT 11.3 found that the DLA refuses residual sums unless they are adjusted.
        """
        scaled = self.graph.tensors if self._calibrated is None else self._calibrated
        choices = typed_choices(self.graph, plan, scaled)
        for node in () if plan.options.adjust_for_dla else self.graph.nodes:
            if node.op == "Add" and len(self.graph.activations(node)) > 1:
                choices[node.name] = choices[node.name]._replace(device="gpu")
        return choices

    def _subgraphs(self, placement: Mapping[str, Choice]) -> Subgraphs:
        on_dla = {name for name, choice in placement.items() if choice.device == "dla"}
        return dla_subgraphs(self.graph, on_dla) if on_dla else ()

    def _macs(self, names: tuple[str, ...]) -> int:
        return sum(self.graph.named[name].macs for name in names)

    def _whole_runs(self, names: set[str]) -> frozenset[str]:
        """Return all nodes of the runs that hold any of `names`, apart from early refusals."""
        names = names - self.refusals.keys()
        runs = (run for run in self.runs if any(node.name in names for node in run))
        return frozenset(node.name for run in runs for node in run)


def _fails_late(graph: Graph, node: Node) -> bool:
    return is_reshape_beside_slice(graph, node) or is_huge_convolution(graph, node)


def _has_scales(graph: Graph, run: tuple[Node, ...], calibrated: Container[str] | None) -> bool:
    """Return whether every float tensor that enters or leaves the run has a scale."""
    if calibrated is None:
        return True
    inner = {name for node in run[:-1] for name in node.outputs}
    touched = {name for node in run for name in (*graph.activations(node), *node.outputs)}
    return all(name in calibrated or not graph.tensors[name].is_float for name in touched - inner)
