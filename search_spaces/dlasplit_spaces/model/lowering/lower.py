"""The steps that lower a model, in their order."""

import logging
from collections.abc import Callable

import onnx_ir as ir

from dlasplit_spaces.dla.targets import Version
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import ChangedNode
from dlasplit_spaces.model.fold import fold
from dlasplit_spaces.model.lowering import parsers
from dlasplit_spaces.model.lowering.convert import (
    convert,
    drop_newer_attributes,
    drop_rejected_defaults,
    least_opset,
    simplify,
)
from dlasplit_spaces.model.lowering.decompose import decompose
from dlasplit_spaces.model.lowering.parsers import COMMON_OPSET, NEWEST_OPSET, Gap
from dlasplit_spaces.model.lowering.replacement import SOURCE, Replacement
from dlasplit_spaces.model.lowering.verify import Verifier
from dlasplit_spaces.model.modules import module_of
from dlasplit_spaces.model.noops import remove_noops
from dlasplit_spaces.model.operators import is_standard
from dlasplit_spaces.text import count
from dlasplit_spaces.versions import format_version

_log = logging.getLogger("dlasplit.lowering")

AskVersion = Callable[[], Version | None]
"""A function that returns the TensorRT release that will read the model, or `None` if unknown.

Asking may start a board, so it is called only for a model that the releases read differently.
"""

_NEWEST_IR_VERSION = 10
_MOST_NAMED = 5


def lower(model: ir.Model, tensorrt: AskVersion) -> list[ChangedNode]:
    """Change a folded model so that TensorRT parses it correctly, and list the changed nodes.

    The result has opset 17 or the model's own older one, unless a node that this release reads as
    it is needs a newer one. Raises `InputError` for nodes that this release cannot be given.
    """
    _log.debug("Lowering the model for TensorRT")
    return _Lowering(model, tensorrt).run()


class _Lowering:
    """The state of one call of `lower`, which remembers the user's nodes that were replaced."""

    def __init__(self, model: ir.Model, tensorrt: AskVersion) -> None:
        self._model, self._tensorrt = model, tensorrt
        self._opset = model.opset_imports.get("", 0)
        self._verifier = Verifier()
        self._originals: dict[str, ir.Node] = {}

    def run(self) -> list[ChangedNode]:
        # A function body can hold operators that must be lowered in turn.
        while self._replace_all(lambda node: simplify(node, self._opset)) or self._decompose():
            fold(self._model)
            remove_noops(self._model.graph)
        self._refuse([(node, gap) for node in self._nodes() if (gap := self._gap(node))])
        for node in self._nodes():
            drop_rejected_defaults(node)
        if self._opset > COMMON_OPSET:
            self._lower_opset()
        parts: dict[str, list[str]] = {name: [] for name in self._originals}
        for node in self._model.graph:
            if SOURCE in node.meta:
                parts[node.meta[SOURCE]].append(node.name or "")
        return [
            ChangedNode(name, node.op_type, module_of(node), tuple(parts[name]))
            for name, node in self._originals.items()
            if parts[name]
        ]

    def _decompose(self) -> bool:
        # Of the operators that a parser reads as they are, only Gelu needs the newest opset.
        avoid_gelu = any(map(parsers.misreads_newest_opset, self._nodes()))

        def replacement(node: ir.Node) -> Replacement | None:
            is_wanted = (avoid_gelu and node.op_type == "Gelu") or self._gap(node)
            return decompose(node, self._opset) if is_wanted else None

        return self._replace_all(replacement)

    def _lower_opset(self) -> None:
        needs = {node: least_opset(node, self._opset, COMMON_OPSET) for node in self._nodes()}
        gaps = {
            node: Gap(
                f"its definition in opset {opset}",
                parsers.NEWEST_OPSET_SINCE if opset <= NEWEST_OPSET else None,
            )
            for node, opset in needs.items()
            if opset > COMMON_OPSET
        }
        self._refuse([(node, gap) for node, gap in gaps.items() if self._lacks(gap)])
        older = max(needs.values(), default=COMMON_OPSET)
        is_changed = self._replace_all(lambda node: convert(node, self._opset, older), strict=True)
        for node in self._nodes():
            drop_newer_attributes(node, self._opset, older)
            node.version = older
        self._model.opset_imports[""] = older
        self._model.ir_version = min(self._model.ir_version, _NEWEST_IR_VERSION)
        if is_changed:
            fold(self._model)

    def _replace_all(
        self, replacement: Callable[[ir.Node], Replacement | None], *, strict: bool = False
    ) -> bool:
        """Splice in each replacement that passes its check, and tell whether there was any.

        A node whose replacement fails stays as it is or, with `strict`, is an error.
        """
        is_changed = False
        for node in self._nodes():
            if not (new := replacement(node)):
                continue
            if self._verifier.accepts(new, self._opset):
                if SOURCE not in node.meta:
                    self._originals[node.name or ""] = node
                new.splice()
                is_changed = True
            elif strict:
                self._refuse([(node, Gap(f"its definition in opset {self._opset}"))])
            else:
                new.discard()
        return is_changed

    def _nodes(self) -> list[ir.Node]:
        """List the standard nodes, with those in the bodies of Ifs and Loops."""
        return list(filter(is_standard, ir.traversal.RecursiveGraphIterator(self._model.graph)))

    def _gap(self, node: ir.Node) -> Gap | None:
        return next(filter(self._lacks, parsers.gaps(node)), None)

    def _lacks(self, gap: Gap) -> bool:
        """Return whether the board's parser has this gap.

        A board that names no release may not use TensorRT's parser, so it lacks nothing.
        """
        version = self._tensorrt()
        return version is not None and (gap.closed_in is None or version < gap.closed_in)

    def _refuse(self, unsupported: list[tuple[ir.Node, Gap]]) -> None:
        """Raise `InputError` that names these nodes and their gaps, if there are any."""
        if not unsupported:
            return
        lines = [_described(node, gap) for node, gap in unsupported[:_MOST_NAMED]]
        if len(unsupported) > _MOST_NAMED:
            lines.append(f"The same goes for {count(len(unsupported) - _MOST_NAMED, 'more node')}.")
        version = self._tensorrt()
        name = f"TensorRT {format_version(version)}" if version else "TensorRT"
        raise InputError(
            f"{name} cannot read this model correctly, and dlasplit has no exact way to lower it. "
            f"{' '.join(lines)} Export the model without that part, or with other operators."
        )


def _described(node: ir.Node, gap: Gap) -> str:
    later = f", which TensorRT {format_version(gap.closed_in)} has" if gap.closed_in else ""
    name = node.meta.get(SOURCE, node.name)
    return f"For node {name!r} ({node.op_type}) it lacks {gap.feature}{later}."
