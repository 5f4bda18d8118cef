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
from dlasplit_workers.trt.failures import describe_ending
from dlasplit_workers.trt.subprocesses import ChildRunner


def load_and_time(engine: Path) -> tuple[Identity, dict[str, Any]]:
    """Return this board's identity, and the engine's `layers`, `timing` and `profile`.

    The engine runs on the first DLA core.
    """
    with (
        contextlib.closing(ChildRunner()) as runner,
        tempfile.TemporaryDirectory(prefix="dlasplit-") as folder,
        board_lock(),
    ):
        environment = find_environment(runner)
        log = Path(folder, LOG_FILE)
        request = {"engine": str(engine.absolute())}
        with timing_lock():
            result = runner.run(environment.python, "inspect-engine", request, log, RUN_TIMEOUT_S)
        if result.reply is None:
            raise RunError(f"TensorRT failed on it: {describe_ending(result, log)}")
    if "error" in result.reply:
        error_type = RunError if result.reply["blame"] == "board" else InputError
        raise error_type(result.reply["error"])
    return environment.identity(), result.reply
