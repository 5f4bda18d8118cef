"""Finding ONNX nodes in the names that the builder gives to fused layers."""

import re
from collections.abc import Mapping

# As in `a + b`, `a || b`, `PWN(a, b)`, `2-layer MLP: a -> b` and `{ForeignNode[a...b]}`.
_JOINT = re.compile(r"( \+ | \|\| | -> |[,:] (?!\+ )|\.\.\.|[][(){}\x1e\x1f])")


class Names:
    """`owners` gives the node of each layer of the parsed network, by the layer's name."""

    def __init__(self, owners: Mapping[str, str]) -> None:
        self._owners = owners
        self._most_pieces = max((len(_JOINT.split(name)) for name in owners), default=1)

    def nodes_in(self, text: str) -> tuple[str, ...]:
        """The nodes whose layers `text` names. A name may itself hold brackets, or ` + `."""
        pieces = _JOINT.split(text)  # words at the even places, joints at the odd ones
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
