"""What the user is told about a runtime's files."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from dlasplit_spaces.text import some


@dataclass(frozen=True)
class Instructions:
    commands: Sequence[str]
    """To run in the bundle's folder on the board, in this order."""

    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    renewal: Sequence[str] = ()
    """The commands that put a newly built engine where the runtime looks for it."""

    def page(self, title: str) -> str:
        """As Markdown, to go with the files to the board."""
        parts = [
            f"# {title}",
            *(_wrapped(f"**Warning.** {warning}") for warning in self.warnings),
            "On the board, in the bundle's folder:",
            _listed(self.commands),
            *map(_wrapped, self.notes),
            "If the engine does not load, as after a JetPack upgrade, build it again in its place:",
            _listed(self.renewal),
        ]
        return "\n\n".join(parts) + "\n"


def quoted(names: Sequence[str]) -> str:
    """The first few, on one line whatever they hold."""
    return some([repr(name) for name in names])


def _listed(commands: Sequence[str]) -> str:
    return "\n".join(("```sh", *commands, "```"))


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)
