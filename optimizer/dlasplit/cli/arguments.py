"""An argument parser that takes a command line as people type it."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from dlasplit import quantities
from dlasplit_spaces.errors import InputError

_REPEATED = "_repeated"
_SEPARATOR = "\0"
"""No word of a command line can hold it."""


class Parser(argparse.ArgumentParser):
    """Leaves out the flags that are not given, and raises `InputError` in place of exiting."""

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
        """The same line, with each value of a flag in one word behind that flag."""
        runs: list[_Run] = [_Run("", None, [])]
        for word in words:
            if word.startswith("-"):
                flag, equals, value = word.partition("=")
                action = self._option_string_actions.get(flag)
                runs.append(_Run(flag, action, [value] if equals else []))
            else:
                runs[-1].words.append(word)
        for run in runs:
            _join_unit(run)
        if not any(run.spare for run in runs if not run.takes_many):
            yield from _take_model([run for run in runs if run.takes_many])
        for run in runs:
            yield from run.typed_out()


class SeveralPaths(argparse.Action):
    """A flag that collects paths, and may be followed by several, as a shell's `*.png` is."""

    def __call__(self, parser: Any, flags: Any, path: Any, option_string: Any = None) -> None:
        vars(flags).setdefault(self.dest, []).extend(path.split(_SEPARATOR))


class _Run(NamedTuple):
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

    def typed_out(self) -> Iterator[str]:
        if self.takes_many and self.words:
            # argparse takes time in the square of the number of flags, so thousands go as one.
            yield f"{self.flag}={_SEPARATOR.join(self.words)}"
        else:
            yield from filter(None, [self.flag])
            yield from self.words


def _join_unit(run: _Run) -> None:
    """Make one word of as many of a flag's words as form a number with its units."""
    if run.action and run.action.type in quantities.WITH_UNITS and callable(run.action.type):
        for end in range(len(run.words), 1, -1):
            with suppress(argparse.ArgumentTypeError):
                run.action.type(joined := " ".join(run.words[:end]))
                run.words[:end] = [joined]
                return


def _take_model(runs: Sequence[_Run]) -> list[str]:
    """Remove the model from among the paths: the ONNX file, or else the last of them."""
    paths = [(run, word) for run in runs for word in run.spare]
    models = [(run, word) for run, word in paths if word.lower().endswith(".onnx")]
    taken = models or paths[-1:]
    for run, word in taken:
        run.words.remove(word)
    return [word for _, word in taken]


class _OneValue(argparse.Action):
    """Stores a flag's value, and notes it if that replaces an earlier one."""

    def __call__(self, parser: Any, flags: Any, value: Any, option_string: Any = None) -> None:
        if option_string and self.dest in flags:
            # A URL may hold a password.
            shown = f", {value}" if isinstance(value, str) and self.metavar != "URL" else ""
            vars(flags).setdefault(_REPEATED, {})[option_string] = shown
        setattr(flags, self.dest, value)


def take_warnings(flags: dict[str, Any]) -> list[str]:
    """Take out of `flags` a warning for each flag whose earlier value was dropped."""
    return [
        f"{flag} takes one value, and is given more than once. Using the last{shown}."
        for flag, shown in flags.pop(_REPEATED, {}).items()
    ]
