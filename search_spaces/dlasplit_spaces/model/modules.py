"""Finding the PyTorch module that each node was exported from."""

import re
from itertools import takewhile

import onnx_ir as ir

_NAMESPACE = "namespace"
_INHERITED = "dlasplit.module"


def module_of(node: ir.Node) -> str:
    """Return the path that `named_modules()` gives the node's module, such as `layer1.0.relu`.

    The path is empty for the model's own `forward`, and for a model that PyTorch did not export.
    """
    if _INHERITED in node.metadata_props:
        return node.metadata_props[_INHERITED]
    if _NAMESPACE in node.metadata_props:
        return _from_namespace(node.metadata_props[_NAMESPACE])
    if (node.name or "").startswith("/"):
        return _from_scoped_name(_name_at_first_call(node))
    return _from_neighbours(node)


def module_metadata(module: str) -> dict[str, str]:
    """Return the metadata that puts a new node in the module of the node that it replaces."""
    return {_INHERITED: module}


def _from_namespace(namespace: str) -> str:
    """Parse the default exporter's metadata: `PATH: CLASS` for each module, then the operation."""
    modules = namespace.split("/")[:-1]
    return modules[-1].partition(": ")[0] if modules else ""


def _name_at_first_call(node: ir.Node) -> str:
    """Return the name that the node has in the first call of its module.

    The TorchScript exporter names a module's second call `relu_1`, as if it were another module. It
    is the same module if `relu` has a node of the same name and with the same weights.
    """

    def weights(node: ir.Node) -> list[ir.Value]:
        return [value for value in node.inputs if value is not None and value.is_initializer()]

    name = node.name or ""
    first = re.sub(r"_\d+(/[^/]*)$", r"\1", name)
    others = (node.graph or ()) if first != name else ()
    is_repeat = any(other.name == first and weights(other) == weights(node) for other in others)
    return first if is_repeat else name


def _from_scoped_name(name: str) -> str:
    """Parse a TorchScript name like `/layer1/layer1.0/relu/Relu`, where `layer1` is repeated."""
    path: list[str] = []
    for scope in name.split("/")[1:-1]:
        if path and scope.startswith(f"{path[-1]}."):
            path.pop()
        path.append(scope)
    return ".".join(path)


def _from_neighbours(node: ir.Node) -> str:
    """Return the module that holds all neighbours of a node that an optimizer added."""
    paths = [
        _from_namespace(other.metadata_props[_NAMESPACE]).split(".")
        for other in (*node.predecessors(), *node.successors())
        if _NAMESPACE in other.metadata_props
    ]
    shared = takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    return ".".join(names[0] for names in shared)
