"""Finding the Python that has TensorRT, and what it says about the GPU."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from dlasplit_spaces.dla.targets import MOST_CAPABLE, Target, target_of
from dlasplit_spaces.errors import Outage, RunError
from dlasplit_spaces.plan import Precision, Typing
from dlasplit_spaces.versions import parse_version
from dlasplit_workers.board import Identity
from dlasplit_workers.machine.local import PYTHON_VARIABLE
from dlasplit_workers.machine.protocol import ChildTask, Machine
from dlasplit_workers.trt.capabilities import CHIPS
from dlasplit_workers.trt.failures import describe_ending
from dlasplit_workers.trt.libraries import remedy_for

START_TIMEOUT_S = 300

_HOW_TO_GET_IT = (
    "On a Jetson run `sudo apt install python3-libnvinfer python3-numpy`, and on a desktop "
    f"`pip install tensorrt`; or set {PYTHON_VARIABLE} to a Python that has both "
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
    typing: Typing

    @property
    def target(self) -> Target:
        """The DLA whose rules hold here, which is taken for Orin's if the GPU is no Jetson's."""
        version = parse_version(self.tensorrt) or MOST_CAPABLE.tensorrt
        return target_of(CHIPS.get(self.capability, "orin"), version, has_dla=self.dla_cores > 0)

    def identity(self, machine: Machine) -> Identity:
        """Return the board's identity as it is now, since the power mode can change."""
        module = machine.readings().module or self.gpu
        return Identity(module=module, tensorrt=self.tensorrt, power_mode=machine.power_mode())


class _NoTensorRT(RunError):
    """One Python lacks TensorRT, though another may have it."""


def find_environment(machine: Machine) -> Environment:
    """Return the environment of the first Python whose TensorRT works.

    If none works, the error is preferably that of a Python which at least has TensorRT.
    """
    errors: list[RunError] = []
    for python in machine.pythons():
        try:
            return describe(machine, python)
        except Outage:
            raise
        except RunError as error:
            errors.append(error)
    if found := [error for error in errors if not isinstance(error, _NoTensorRT)]:
        raise found[0]
    raise RunError(f"TensorRT was not found. {' '.join(map(str, errors))} {_HOW_TO_GET_IT}")


def describe(machine: Machine, python: str) -> Environment:
    """Ask one Python about its TensorRT and GPU. Raises `RunError` if either does not work."""
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
        log = Path(folder, "describe.log")
        result = machine.run(ChildTask(python, "describe", {}, log, START_TIMEOUT_S))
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
        python,
        reply["tensorrt"],
        reply["gpu"],
        (major, minor),
        reply["dla_cores"],
        precisions,
        reply["typing"],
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
