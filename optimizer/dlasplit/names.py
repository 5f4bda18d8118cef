"""The usual spelling of the names that users type, whatever their letter case."""

from typing import TypeVar, cast, get_args

from dlasplit.study.settings import SamplerName
from dlasplit_spaces.plan import RewriteName
from dlasplit_spaces.runtimes import Runtime
from dlasplit_spaces.text import known_name
from dlasplit_workers.specs import LOCAL

_Name = TypeVar("_Name", bound=str)


def sampler_name(text: _Name) -> _Name:
    """The sampler that `text` names, or else `text`."""
    return cast(_Name, known_name(text, get_args(SamplerName), {"nsga-ii": "nsga2"}))


def runtime_name(text: _Name) -> _Name:
    """The runtime that `text` names, or else `text`."""
    return cast(_Name, known_name(text, get_args(Runtime), {"c++": "cpp"}))


def rewrite_name(text: str) -> str:
    """The rewrite that `text` names, `all`, or else `text`."""
    return known_name(text, (*get_args(RewriteName), "all"))


def board_spec(text: str) -> str:
    """The spec of the built-in board that `text` names, or else `text`.

    Case matters in a user's own `module:factory`, even where the module is called `Sim`.
    """
    prefix, _, rest = text.partition(":")
    if prefix.strip().lower() != "sim":
        return known_name(text, [LOCAL])
    from dlasplit_workers.simulator.modules import MODULES

    typed, at, version = rest.partition("@")
    module = known_name(typed, MODULES)
    if module not in MODULES and rest.replace(".", "_").isidentifier():
        return text
    return f"sim:{module}{at}{version.strip()}"
