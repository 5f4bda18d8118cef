"""The instructions that go with a runtime's files, in the terminal and in its README."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from dlasplit_spaces.text import first_few


@dataclass(frozen=True)
class Instructions:
    """How to run the engine in one runtime, and what to bear in mind."""

    commands: Sequence[str]
    """The commands to run, in this order, in the bundle's folder on the board."""

    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    rebuild_commands: Sequence[str] = ()
    """The commands that put a newly built engine where the runtime looks for it."""

    def page(self, title: str) -> str:
        """Return the instructions as the Markdown of a README."""
        steps = "On the board, in the bundle's folder:", _shell_block(self.commands)
        parts = [
            f"# {title}",
            *(_wrapped(f"**Warning.** {warning}") for warning in self.warnings),
            *(steps if self.commands else ()),
            *map(_wrapped, self.notes),
            "If it does not load, as after a JetPack upgrade, build it again in its place:",
            _shell_block(self.rebuild_commands),
        ]
        return "\n\n".join(parts) + "\n"


def quoted(names: Sequence[str]) -> str:
    """List the first few names, quoted so that they stay on one line whatever they hold."""
    return first_few([repr(name) for name in names])


def _shell_block(commands: Sequence[str]) -> str:
    return "\n".join(("```sh", *commands, "```"))


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)
