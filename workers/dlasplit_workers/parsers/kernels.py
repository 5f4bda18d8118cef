"""The fused GPU groups of a TensorRT 10 engine, put together again from their kernels.

TensorRT 8 lists such a group as one layer. TensorRT 10 lists each of its kernels instead, and a
kernel need not name the nodes whose work it does.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from dlasplit_spaces.plan import BYTES_PER_ELEMENT, Precision
from dlasplit_workers.parsers.layers import EngineLayer, LayerPort
from dlasplit_workers.parsers.names import kernel_group, parse_copy_name
from dlasplit_workers.parsers.wiring import Wiring

# Weights, and a matrix product's two factors, as in `__mye116_dconst` and `__mye34matMul1_alpha`.
_CONSTANT = re.compile(r"__mye\d+.*(const|_alpha|_beta)|.*_constant(Float|Half)", re.S)


@dataclass(frozen=True)
class FusedGroup:
    """The kernels into which TensorRT compiled one group of nodes."""

    kernels: tuple[EngineLayer, ...]

    whole: EngineLayer
    """The group as one layer, with the tensors that enter and leave it and all that it names."""

    @property
    def precisions(self) -> set[Precision]:
        """The precisions of the tensors that the group's kernels read and write."""
        return _precisions(
            port for kernel in self.kernels for port in kernel.inputs + kernel.outputs
        )


def fused_groups(wiring: Wiring) -> Iterator[FusedGroup]:
    """Yield the groups in the order of execution. A group's kernels are listed in a row."""
    # A copy into or out of a group is named after it, and so tells the nodes at its two ends.
    copied_for = {
        port.tensor: copy.layer
        for layer in wiring.layers
        if (copy := parse_copy_name(layer.name))
        for port in (layer.outputs if copy.side == "input" else layer.inputs)
        if port.tensor not in wiring.graph.tensors
    }
    runs = groupby(wiring.layers, key=lambda layer: (layer.is_kernel, kernel_group(layer.name)))
    for (is_kernel, _), run in runs:
        if is_kernel:
            kernels = tuple(run)
            outputs = tuple(port for kernel in kernels for port in kernel.outputs)
            written = {port.tensor for port in outputs}
            inputs = tuple(
                port for kernel in kernels for port in kernel.inputs if port.tensor not in written
            )
            name = next(
                (copied_for[port.tensor] for port in inputs + outputs if port.tensor in copied_for),
                "",
            )
            nodes = ", ".join(node for kernel in kernels for node in wiring.named_by(kernel))
            yield FusedGroup(kernels, EngineLayer(name, "Myelin", inputs, outputs, nodes))


def kernel_precision(kernel: EngineLayer) -> Precision | None:
    """Return the narrowest type that a kernel reads, as a bias or a residual may be wider."""
    precisions = _precisions(kernel.inputs) or _precisions(kernel.outputs)
    return min(precisions, key=BYTES_PER_ELEMENT.__getitem__, default=None)


def _precisions(ports: Iterable[LayerPort]) -> set[Precision]:
    activations = (port for port in ports if not _CONSTANT.fullmatch(port.tensor))
    return {port.precision for port in activations if port.precision}
