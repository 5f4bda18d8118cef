"""Loading an engine that a user built, of which neither the model nor the plan is known."""

import tempfile
from pathlib import Path
from typing import Any

from dlasplit_spaces.errors import InputError, RunError
from dlasplit_workers.board import LOG_FILE, Identity
from dlasplit_workers.machine.protocol import ChildTask, Machine
from dlasplit_workers.trt.board import RUN_TIMEOUT_S
from dlasplit_workers.trt.environment import find_environment
from dlasplit_workers.trt.failures import describe_ending


def load_and_time(machine: Machine, engine: Path) -> tuple[Identity, dict[str, Any]]:
    """Return the board's identity, and the engine's `layers`, `timing` and `profile`.

    The engine runs on the first DLA core.
    """
    with (
        tempfile.TemporaryDirectory(prefix="dlasplit-") as folder,
        machine.board_lock(),
    ):
        environment = find_environment(machine)
        log = Path(folder, LOG_FILE)
        request = {"engine": engine.absolute()}
        with machine.timing_lock():
            result = machine.run(
                ChildTask(environment.python, "inspect-engine", request, log, RUN_TIMEOUT_S)
            )
        if result.reply is None:
            raise RunError(f"TensorRT failed on it: {describe_ending(result, log)}")
    if "error" in result.reply:
        error_type = RunError if result.reply["blame"] == "board" else InputError
        raise error_type(result.reply["error"])
    return environment.identity(machine), result.reply
