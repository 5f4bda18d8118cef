"""Loading an engine that a user built, of which neither the model nor the plan is known."""

import contextlib
import tempfile
from pathlib import Path
from typing import Any

from dlasplit_spaces.errors import InputError, RunError
from dlasplit_workers.board import LOG_FILE, Identity
from dlasplit_workers.locks import board_lock, timing_lock
from dlasplit_workers.trt.board import RUN_TIMEOUT_S
from dlasplit_workers.trt.environment import find_environment
from dlasplit_workers.trt.failures import last_words
from dlasplit_workers.trt.subprocesses import ChildRunner


def load_and_time(engine: Path) -> tuple[Identity, dict[str, Any]]:
    """This board, and the engine's `layers`, `timing` and `profile` on its first DLA core."""
    with (
        contextlib.closing(ChildRunner()) as children,
        tempfile.TemporaryDirectory(prefix="dlasplit-") as folder,
        board_lock(),
    ):
        stack, log = find_environment(children), Path(folder, LOG_FILE)
        request = {"engine": str(engine.absolute())}
        with timing_lock():
            ending = children.run(stack.python, "look", request, log, RUN_TIMEOUT_S)
        if ending.reply is None:
            raise RunError(f"TensorRT failed on it: {last_words(ending, log)}")
    if "error" in ending.reply:
        raise (RunError if ending.reply["blame"] == "board" else InputError)(ending.reply["error"])
    return stack.identity(), ending.reply
