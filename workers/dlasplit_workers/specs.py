"""Checking the SPEC that `--board` takes, and making the board that it names."""

import importlib
import re
import sys
from pathlib import Path
from typing import Any

from dlasplit_spaces.errors import DlasplitError, InputError, RunError
from dlasplit_spaces.text import known_name
from dlasplit_workers.board import Board
from dlasplit_workers.guarded import GuardedBoard
from dlasplit_workers.machine.protocol import Machine
from dlasplit_workers.ssh.address import addresses_in, is_ssh

LOCAL = "local"


def spec_or_object(
    board: str | Board, boards: int | None = None, cluster: str | None = None
) -> tuple[str | None, Board | None]:
    """Check the `board` option, and return it as `(spec, None)` or `(None, board)`."""
    if isinstance(board, str):
        board = board_spec(board)
        check_spec(board)
        if is_ssh(board) and (cluster or (boards or 1) > len(addresses_in(board))):
            raise InputError(
                "Boards behind ssh need no --cluster or --boards. Give --board once for each."
            )
        return board, None
    if cluster or (boards or 1) > 1:
        raise InputError("A board object runs alone. For several, name it as 'module:factory'.")
    return None, board


def board_spec(text: str) -> str:
    """Return the spec of the built-in board that `text` names, or else `text` itself.

    Case matters in a user's own `module:factory`, even where the module is called `Sim`.
    """
    if is_ssh(text):
        return ",".join(map(str, addresses_in(text)))
    prefix, _, rest = text.partition(":")
    if prefix.strip().lower() != "sim":
        return known_name(text, [LOCAL])
    from dlasplit_workers.simulator.modules import MODULES

    typed, at_sign, version = rest.partition("@")
    module = known_name(typed, MODULES)
    if module not in MODULES and rest.replace(".", "_").isidentifier():
        return text
    return f"sim:{module}{at_sign}{version.strip()}"


def is_simulated(spec: str) -> bool:
    """Tell whether a spec names one of the built-in simulated boards."""
    return spec.startswith("sim:")


def check_spec(spec: str) -> None:
    """Raise `InputError` for a spec that can be seen to be wrong without reaching a board."""
    if is_simulated(spec):
        make_board(spec)
    elif spec != LOCAL and not is_ssh(spec) and not re.fullmatch(r"[\w.]+:[\w.]+", spec):
        raise InputError(
            f"{spec!r} is no board. Give `local`, `ssh://USER@HOST`, a simulated one such as "
            "`sim:agx-orin`, or `package.module:factory` for one of your own."
        )


def make_board(spec: str) -> Board:
    """Create, in this process, the board that `spec` names."""
    if spec == LOCAL or is_ssh(spec):
        from dlasplit_workers.trt.board import TensorRTBoard

        return TensorRTBoard(make_machine(spec))
    if is_simulated(spec):
        from dlasplit_workers.simulator.board import simulated_board

        return simulated_board(spec.removeprefix("sim:"))
    return GuardedBoard(_users_board(spec), lambda: _users_board(spec))


def make_machine(spec: str) -> Machine:
    """Return the machine of one real board. The caller closes it."""
    if (spec := board_spec(spec)) == LOCAL:
        from dlasplit_workers.machine.local import LocalMachine

        return LocalMachine()
    if not is_ssh(spec) or len(addresses := addresses_in(spec)) > 1:
        raise InputError(f"This needs one real board, not {spec}. Give local or ssh://USER@HOST.")
    from dlasplit_workers.ssh.machine import SshMachine

    return SshMachine(addresses[0])


def close_board(board: Board) -> None:
    """Call the board's `close` method, which is optional."""
    if close := getattr(board, "close", None):
        close()


def import_named(spec: str, what: str) -> Any:
    """Import the function or class `package.module:name`. Errors call it the `what`."""
    module, _, name = spec.partition(":")
    # A console script, unlike `python -m`, does not look in the current folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        named = importlib.import_module(module)
        for part in name.split("."):
            named = getattr(named, part)
    except SystemExit as error:
        raise InputError(
            f"Cannot load the {what} {spec!r}: its module calls sys.exit({error.code!r}) when it "
            'is imported. Put that call under `if __name__ == "__main__":`.'
        ) from error
    except Exception as error:
        raise InputError(
            f"Cannot load the {what} {spec!r}: {error}. "
            "Install its module, or run from the folder that holds it."
        ) from error
    if not callable(named):
        raise InputError(f"The {what} {spec!r} cannot be called. Name a function or a class.")
    return named


def _users_board(spec: str) -> Board:
    factory = import_named(spec, "board")
    try:
        board: Board = factory()
    except DlasplitError:
        raise
    except (Exception, SystemExit) as error:
        raise RunError(f"The board {spec!r} failed to start: {error!r}.") from error
    if not all(callable(getattr(board, method, None)) for method in ("probe", "measure")):
        raise InputError(
            f"{spec!r} made a {type(board).__name__}, which is no board. "
            "A board has the methods `probe` and `measure`."
        )
    return board
