"""An argument parser that takes a command line as people type it."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from dlasplit import quantities
from dlasplit.options import is_scenario
from dlasplit_spaces.errors import InputError
from dlasplit_workers.ssh.address import is_ssh

_REPEATED = "_repeated"
_SEPARATOR = "\0"
"""Joins several paths into one word. No word of a command line can hold this character."""


class Parser(argparse.ArgumentParser):
    """A parser that omits flags that are not given, and raises `InputError` for bad ones."""

    def __init__(self, **options: Any) -> None:
        # No abbreviations: a later flag would make them ambiguous, and break scripts.
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)
        self.register("action", None, _OneValue)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


class CommandParser(Parser):
    """The parser of one command, which also takes `--calib a.png b.png` and `--time 2 hours`.

    Each flag is first given one word. Only if words are left over is the line read again with
    more words to a flag, so that `--calib images model.onnx` keeps its plain meaning.
    """

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        flags, left_over = super().parse_known_args(args, namespace)
        if left_over:
            return super().parse_known_args(list(self._regrouped(args)), namespace)
        return flags, left_over

    def _regrouped(self, words: Sequence[str]) -> Iterator[str]:
        """Yield the command line again, with each flag's value joined into one word."""
        parts: list[_FlagWords] = [_FlagWords("", None, [])]
        for word in words:
            if word.startswith("-"):
                flag, equals, value = word.partition("=")
                action = self._option_string_actions.get(flag)
                parts.append(_FlagWords(flag, action, [value] if equals else []))
            else:
                parts[-1].words.append(word)
        for part in parts:
            _join_unit(part)
        if not any(part.spare for part in parts if not part.takes_many):
            yield from _take_model([part for part in parts if part.takes_many])
        for part in parts:
            yield from part.as_arguments()


class SeveralPaths(argparse.Action):
    """A flag that collects paths, and may be followed by several, as a shell's `*.png` is."""

    def __call__(self, parser: Any, flags: Any, path: Any, option_string: Any = None) -> None:
        vars(flags).setdefault(self.dest, []).extend(path.split(_SEPARATOR))


class _FlagWords(NamedTuple):
    """A flag, and the words between it and the next flag."""

    flag: str
    action: argparse.Action | None
    words: list[str]

    @property
    def takes_many(self) -> bool:
        return isinstance(self.action, SeveralPaths)

    @property
    def spare(self) -> list[str]:
        """The words that the flag does not need."""
        return self.words[1:] if self.action and self.action.nargs != 0 else self.words

    def as_arguments(self) -> Iterator[str]:
        """Yield the flag and its words as argparse should see them."""
        if self.takes_many and self.words:
            # argparse takes time in the square of the number of flags, so thousands go as one.
            yield f"{self.flag}={_SEPARATOR.join(self.words)}"
        else:
            yield from filter(None, [self.flag])
            yield from self.words


def _join_unit(part: _FlagWords) -> None:
    """Make one word of as many of a flag's words as form a number with its units."""
    if part.action and part.action.type in quantities.WITH_UNITS and callable(part.action.type):
        for end in range(len(part.words), 1, -1):
            with suppress(argparse.ArgumentTypeError):
                part.action.type(joined := " ".join(part.words[:end]))
                part.words[:end] = [joined]
                return


def _take_model(parts: Sequence[_FlagWords]) -> list[str]:
    """Remove the model from among the paths: the ONNX file, or else the last of them."""
    paths = [(part, word) for part in parts for word in part.spare]
    models = [
        (part, word) for part, word in paths if is_scenario(word) or word.lower().endswith(".onnx")
    ]
    taken = models or paths[-1:]
    for part, word in taken:
        part.words.remove(word)
    return [word for _, word in taken]


class _OneValue(argparse.Action):
    """The default action: store a flag's value, and note if it replaces an earlier one."""

    def __call__(self, parser: Any, flags: Any, value: Any, option_string: Any = None) -> None:
        if option_string and self.dest in flags:
            # A URL may hold a password.
            shown = f", {value}" if isinstance(value, str) and self.metavar != "URL" else ""
            vars(flags).setdefault(_REPEATED, {})[option_string] = shown
        setattr(flags, self.dest, value)


class Boards(_OneValue):
    """The flag `--board`, which may be given once for each board behind ssh."""

    def __call__(self, parser: Any, flags: Any, value: Any, option_string: Any = None) -> None:
        if is_ssh(value) and is_ssh(earlier := getattr(flags, self.dest, "")):
            setattr(flags, self.dest, f"{earlier},{value}")
        else:
            super().__call__(parser, flags, value, option_string)


def take_warnings(flags: dict[str, Any]) -> list[str]:
    """Take out of `flags` a warning for each flag whose earlier value was dropped."""
    return [
        f"{flag} takes one value, and is given more than once. Using the last{shown}."
        for flag, shown in flags.pop(_REPEATED, {}).items()
    ]
