"""Finding the Python that has TensorRT, and what it says about the GPU."""

import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dlasplit_spaces.errors import RunError
from dlasplit_spaces.plan import Precision
from dlasplit_workers.board import Identity
from dlasplit_workers.trt import machine
from dlasplit_workers.trt.failures import describe_ending
from dlasplit_workers.trt.libraries import remedy_for
from dlasplit_workers.trt.subprocesses import ChildRunner

PYTHON_VARIABLE = "DLASPLIT_TRT_PYTHON"
START_TIMEOUT_S = 300

_STOCK_PYTHONS = ("/usr/bin/python3", "/usr/bin/python3.8", "/usr/bin/python3.10", "python3")
_HOW_TO_GET_IT = (
    "On a Jetson run `sudo apt install python3-libnvinfer python3-numpy`, and on a desktop "
    f"`pip install 'tensorrt<11'`; or set {PYTHON_VARIABLE} to a Python that has both "
    "TensorRT and NumPy. To try dlasplit without a board, give --board sim:agx-orin."
)


@dataclass(frozen=True)
class Environment:
    """A Python whose TensorRT works, and its GPU."""

    python: str
    tensorrt: str
    gpu: str
    capability: tuple[int, int]
    dla_cores: int
    precisions: tuple[Precision, ...]

    def identity(self) -> Identity:
        """Return the board's identity as it is now, since the power mode can change."""
        module = machine.module() or self.gpu
        return Identity(module=module, tensorrt=self.tensorrt, power_mode=machine.power_mode())


class _NoTensorRT(RunError):
    """One Python lacks TensorRT, though another may have it."""


def find_environment(runner: ChildRunner) -> Environment:
    """Return the environment of the first Python whose TensorRT works.

    If none works, the error is preferably that of a Python which at least has TensorRT.
    """
    errors: list[RunError] = []
    for python in _candidates():
        try:
            return describe(runner, python)
        except RunError as error:
            errors.append(error)
    if found := [error for error in errors if not isinstance(error, _NoTensorRT)]:
        raise found[0]
    raise RunError(f"TensorRT was not found. {' '.join(map(str, errors))} {_HOW_TO_GET_IT}")


def describe(runner: ChildRunner, python: str) -> Environment:
    """Ask one Python about its TensorRT and GPU. Raises `RunError` if either does not work."""
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
        log = Path(folder, "describe.log")
        result = runner.run(python, "describe", {}, log, START_TIMEOUT_S)
        if (reply := result.reply) is None:
            raise RunError(
                f"TensorRT did not start under {python}: {describe_ending(result, log)} "
                f"Check it with `{python} -c 'import tensorrt as t; t.Builder(t.Logger())'`, "
                f"or set {PYTHON_VARIABLE} to another Python."
            )
    if "module" in reply:
        raise _import_error(python, reply["module"], reply["error"], is_missing=reply["missing"])
    if "error" in reply:
        raise RunError(f"{python}: {reply['error']}")
    major, minor = reply["capability"]
    precisions = tuple(reply["precisions"])
    return Environment(
        python, reply["tensorrt"], reply["gpu"], (major, minor), reply["dla_cores"], precisions
    )


def _import_error(python: str, module: str, message: str, *, is_missing: bool) -> RunError:
    """Explain a failed import. The first sentence gives the cause, and the rest the remedy."""
    if module == "numpy":
        return RunError(
            f"{python} has TensorRT, but cannot import NumPy: {message} Install NumPy for that "
            "Python: on a Jetson, run `sudo apt install python3-numpy`."
        )
    if is_missing:
        return _NoTensorRT(f"{python}: {message}")
    return RunError(f"{python} has TensorRT, but cannot load it: {message} {remedy_for(message)}")


def _candidates() -> list[str]:
    """Return the Pythons to try: the one that the user chose, or else ours and the system's."""
    if chosen := os.environ.get(PYTHON_VARIABLE):
        if python := shutil.which(Path(chosen).expanduser()):
            return [str(python)]
        raise RunError(
            f"{PYTHON_VARIABLE} is {chosen!r}, which is no program. "
            "Set it to a Python that has TensorRT, such as /usr/bin/python3, or unset it."
        )
    # A virtual environment's Python is a link to a stock one, yet has packages of its own.
    distinct: dict[tuple[Path, Path], str] = {}
    for python in filter(None, map(shutil.which, (sys.executable, *_STOCK_PYTHONS))):
        distinct.setdefault((Path(python).parent.resolve(), Path(python).resolve()), python)
    return list(distinct.values())
