"""Importing ONNX Runtime safely. No other module of the product imports it.

On ARM, some releases index a table of the CPU cores that are online by each core's number. Where a
Jetson's power mode has taken cores offline, they abort: at import, when the first session is made,
or at exit. Python cannot catch an abort, so a child process goes through those three steps first.
"""

import functools
import importlib.util
import logging
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlasplit_spaces import telemetry
from dlasplit_spaces.errors import RunError

_log = logging.getLogger(__name__)

_OFFLINE_CORES = Path("/sys/devices/system/cpu/offline")
_TIMEOUT_S = 120

# The model is one Relu of one float, serialized here because importing onnx would double the time.
_TINY_MODEL = (
    "08083a330a0c0a0178120179220452656c751201675a0f0a0178120a0a080801"
    "12040a020801620f0a0179120a0a08080112040a02080142040a00100d"
)
_CHECK_SCRIPT = f"""
import sys
sys.path[:] = sys.argv[1:]
import resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 2
model = bytes.fromhex("{_TINY_MODEL}")
session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
session.run(None, dict(x=numpy.ones(1, numpy.float32)))
"""


@dataclass(frozen=True)
class OnnxRuntimeFault:
    """Why ONNX Runtime cannot be used on this machine."""

    found: str
    """What happened, as a sentence without its full stop."""

    fix: str


def installed_version() -> str | None:
    """Return the release that an import would find, or `None`, without importing it."""
    from importlib import metadata

    if importlib.util.find_spec("onnxruntime") is None:
        return None
    releases = (
        package.version
        for name in ("onnxruntime", "onnxruntime-gpu")
        for package in metadata.distributions(name=name)
    )
    return next(releases, "of an unknown release")


def find_fault() -> OnnxRuntimeFault | None:
    """Run a tiny model in a child process, and return why that failed, or `None` if it worked.

    A missing ONNX Runtime is a fault too, so call `installed_version` first where it is optional.
    """
    telemetry.turn_off()
    try:
        child = subprocess.run(
            [sys.executable, "-c", _CHECK_SCRIPT, *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return _fault(f"does not start within {_TIMEOUT_S} seconds")
    if child.returncode == 0:
        return None
    if child.returncode < 0:
        ending = f"crashes on this machine ({signal.strsignal(-child.returncode)})"
    else:
        ending = f"fails to start on this machine (exit status {child.returncode})"
    last_line = child.stderr.strip().rpartition("\n")[2][-300:].rstrip(".")
    return _fault(f"{ending}: {last_line}" if last_line else ending)


@functools.cache
def load() -> Any:
    """Import and return `onnxruntime`. Raises `RunError` if using it would end this process.

    The error is not an `InputError`, which callers take to mean that one model cannot be run.
    """
    if fault := find_fault():
        raise RunError(f"{fault.found}. {fault.fix}")
    import onnxruntime

    # This is all that can be done after an import with telemetry on. It stops the events
    # about sessions and models, but not the one about the machine, which the import has queued.
    onnxruntime.disable_telemetry_events()
    if telemetry.CAME_TOO_LATE:
        _log.warning(
            "onnxruntime was imported before dlasplit, and its recent releases then send Microsoft "
            "a description of this machine. Its reports on models are now off. To send nothing, "
            "import dlasplit first or set %s=1.",
            telemetry.VARIABLE,
        )
    return onnxruntime


def _fault(what_happens: str) -> OnnxRuntimeFault:
    version = installed_version()
    if version is None:
        return OnnxRuntimeFault("ONNX Runtime is not installed", "Run `pip install onnxruntime`.")
    upgrade = (
        "install a later release with `pip install --upgrade onnxruntime` "
        "(those after 1.23 need dlasplit on Python 3.11 or later)"
    )
    if offline := _offline_cores():
        fix = (
            f"CPU cores {offline} are offline, which releases 1.21 to 1.24 are known to crash on. "
            "Choose a power mode with every core online, such as `sudo nvpmodel -m 0` on most "
            f"Jetsons, or {upgrade}."
        )
    else:
        fix = (
            f"Reinstall it, or {upgrade}. On a Jetson, also choose a power mode with every CPU "
            "core online (`sudo nvpmodel`)."
        )
    return OnnxRuntimeFault(f"ONNX Runtime {version} {what_happens}", fix)


def _offline_cores() -> str:
    """Return the kernel's list of offline cores, such as `4-7`, which is usually empty."""
    try:
        return _OFFLINE_CORES.read_text().strip()
    except OSError:
        return ""
