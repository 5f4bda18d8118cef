"""The names that the builder gives to its layers, and the ONNX nodes within them."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

# As in `a + b`, `a || b`, `PWN(a, b)`, `2-layer MLP: a -> b` and `{ForeignNode[a...b]}`.
_SEPARATOR = re.compile(r"( \+ | \|\|? | -> |[,:] (?!\+ )|\.\.\.|[][(){}\x1e\x1f])")

_REFORMAT = re.compile(
    r"Reformatting CopyNode for (?:Network )?(Input|Output)(?: Tensor)? (?:(\d{1,9}) to )?(.*)",
    re.S,
)
_OLD_REFORMAT = re.compile(r"(.*) (input|output) reformatter (\d{1,9})", re.S)
_CONCAT_COPY = re.compile(r"(.+)(?: copy|_copy_output)", re.S)
_CONVERSION = re.compile(r"(?i)(?:quantizelinear|(?<![a-z])cast)(?:_to_\w+|_clone)?(?:_\d+)*$")
_OLD_TRANSFER = re.compile(r" (to nvm|from nvm|finish)$")

# TensorRT 10 lists each kernel of a fused GPU group, and not the group. A kernel is named after its
# nodes, as in `/m_0/q/MatMul+/m_0/k/MatMul_myl4_0`, or after its operations: `__myl_AddMul_myl4_1`.
_NUMBERED_KERNEL = re.compile(r"(?P<stem>.*)_myl(?P<group>\d{1,9})_\d+", re.S)
_GENERATED = ("__my", "_gemm_mha", "entry^bb^", "dummy_shape_call")


class Copy(NamedTuple):
    """A row that the builder added to convert a tensor for a layer, or from it."""

    side: Literal["input", "output"]
    number: int
    layer: str


def parse_copy_name(name: str) -> Copy | None:
    """Parse a reformat's name as TensorRT 7 to 10 write it. Other names give `None`."""
    if match := _REFORMAT.match(name):
        return Copy("input" if match[1] == "Input" else "output", int(match[2] or 0), match[3])
    if match := _OLD_REFORMAT.fullmatch(name):
        return Copy("input" if match[2] == "input" else "output", int(match[3]), match[1])
    return None


def names_only_conversions(text: str) -> bool:
    """Return whether a layer's name or metadata has only a typed model's Cast and Q/DQ nodes."""
    names = [name for name in parts(text) if name != "ONNX Layer"]
    return bool(names) and all(map(_CONVERSION.search, names))


def copied_into_concat(name: str) -> str | None:
    """Return the tensor or layer whose values a row copies into a Concat's output, if it does."""
    match = _CONCAT_COPY.fullmatch(name)
    return match[1] if match else None


def is_plain_copy(name: str) -> bool:
    """Return whether a row only copies values into a Concat's output, or out of a larger tensor."""
    return bool(copied_into_concat(name)) or name.endswith("_copy_input")


def is_old_transfer(name: str) -> bool:
    """Return whether a row is one with which older releases pass a tensor to or from the DLA."""
    return bool(_OLD_TRANSFER.search(name))


def is_foreign(name: str) -> bool:
    """Return whether a name is that of a whole subgraph, on the DLA or the GPU."""
    return name.startswith("{ForeignNode[") and name.endswith("]}")


def is_kernel(name: str) -> bool:
    """Return whether a name is that of one kernel of a fused GPU group, as in TensorRT 10."""
    return is_unnamed_kernel(name) or kernel_group(name) is not None


def is_unnamed_kernel(name: str) -> bool:
    """Return whether a kernel's name was generated, and so holds no node's name."""
    return name.startswith(_GENERATED)


def kernel_group(name: str) -> int | None:
    """Return the index of a kernel's group among the engine's layers, counting each group once."""
    match = _NUMBERED_KERNEL.fullmatch(name)
    return int(match["group"]) if match else None


def kernel_spelling(name: str) -> str:
    """Return a name with underscores for its punctuation, as kernels and their tensors have it."""
    return re.sub(r"[^\w/]", "_", name)


def by_kernel_spelling(names: Iterable[str]) -> dict[str, str]:
    """Index names by their `kernel_spelling`, leaving out those that share it with another."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(kernel_spelling(name), []).append(name)
    return {spelling: found[0] for spelling, found in alike.items() if len(found) == 1}


def members_in_legacy_name(name: str) -> list[str]:
    """Return the layers in a subgraph's name of TensorRT 7, `{a,b,c}`. Other names have none."""
    is_old = name.startswith("{") and name.endswith("}") and not is_foreign(name)
    return listed(name[1:-1]) if is_old else []


def listed(text: str) -> list[str]:
    """Split a text at its commas, except for those inside brackets, as in `PWN(a, b)`."""
    names, start, depth = [], 0, 0
    for mark in re.finditer(r"[][(){},]", text):
        if mark[0] != ",":
            depth = max(0, depth + (1 if mark[0] in "([{" else -1))
        elif not depth:
            names.append(text[start : mark.start()])
            start = mark.end()
    return [name.strip() for name in (*names, text[start:]) if name.strip()]


def parts(name: str) -> list[str]:
    """Guess the layers within a fused name, for when the network is not available."""
    if (kernel := _NUMBERED_KERNEL.fullmatch(name)) and not is_unnamed_kernel(name):
        return kernel["stem"].split("+")
    words = _SEPARATOR.split(re.sub(r"\(Unnamed Layer\* \d+\) \[\w+\]", "", name))[::2]
    return [word for word in map(str.strip, words) if word not in ("", "PWN", "ForeignNode")]


class Names:
    """A lookup from the names of engine layers to the ONNX nodes within them.

    `owners` gives the node of each layer of the parsed network, by the layer's name.
    """

    def __init__(self, owners: Mapping[str, str]) -> None:
        self._owners = owners
        self._most_pieces = max((len(_SEPARATOR.split(name)) for name in owners), default=1)
        self._respelled = by_kernel_spelling(owners)

    def nodes_in(self, text: str) -> tuple[str, ...]:
        """Return the nodes whose layers `text` names. A name may itself hold brackets or ` + `."""
        if text not in self._owners and (kernel := _NUMBERED_KERNEL.fullmatch(text)):
            return self._nodes_of_kernel(kernel["stem"])
        pieces = _SEPARATOR.split(text)  # words at the even indices, separators at the odd ones
        found = []
        start = 0
        while start < len(pieces):
            last = min(start + self._most_pieces, len(pieces))
            for end in range(last, start, -2):
                if (name := "".join(pieces[start:end])) in self._owners:
                    found.append(self._owners[name])
                    start = end - 1
                    break
            start += 2
        return tuple(dict.fromkeys(found))

    def _nodes_of_kernel(self, stem: str) -> tuple[str, ...]:
        found = []
        for word in [stem] if kernel_spelling(stem) in self._respelled else stem.split("+"):
            # Later releases keep the dots, and such a name can be no other layer's.
            is_exact = word in self._owners and word != kernel_spelling(word)
            if layer := word if is_exact else self._respelled.get(kernel_spelling(word)):
                found.append(self._owners[layer])
        return tuple(dict.fromkeys(found))
