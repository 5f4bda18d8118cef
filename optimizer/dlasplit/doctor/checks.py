"""The entry point of `doctor`, and its plain checks, which only read the machine's state."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from dlasplit.disk import AnyPath
from dlasplit.doctor.meanings import meaning_of
from dlasplit.doctor.records import Diagnosis, Finding
from dlasplit.doctor.versions import versions
from dlasplit_spaces import onnx_runtime
from dlasplit_spaces.dla.fixes import JETPACK_WITH_DLA
from dlasplit_spaces.dla.targets import WITHOUT_DLA
from dlasplit_spaces.errors import DlasplitError, InputError, RunError
from dlasplit_spaces.text import count, format_bytes
from dlasplit_workers.machine import power, system
from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.machine.protocol import Machine, Readings
from dlasplit_workers.specs import LOCAL, make_machine
from dlasplit_workers.trt.capabilities import CHIPS
from dlasplit_workers.trt.environment import Environment, find_environment

_LEAST_FREE, _AMPLE_FREE = 10**9, 5 * 10**9
_HOT_C = 85
_DEEP_NEEDS = ("numpy", "onnx", "onnx_ir", "onnxruntime", "onnxscript", "pydantic")
_WITHOUT_DLA = ("Orin Nano", "AGX Thor")
_NO_DLA_FIX = "Search precisions alone with --min-dla-share 0, or use an AGX or NX module."


def diagnose(
    server: str | None = None,
    root: Path = system.ROOT,
    *,
    board: str = LOCAL,
    deep: bool = False,
    out: AnyPath | None = None,
) -> Diagnosis:
    """Check a real board. `deep` also builds tiny models, and `out` saves the report on them."""
    report = None if out is None else _report_path(out, deep)
    machine = LocalMachine(root) if board == LOCAL else make_machine(board)
    with contextlib.closing(machine):
        try:
            readings = machine.readings()
        except RunError as error:
            return Diagnosis(False, (_fault_of("Connection", error),))
        environment, tensorrt = _tensorrt(machine, readings)
        findings = [
            *tensorrt,
            _power_mode(machine),
            _clocks(readings),
            _temperature(readings),
            *_power_rails(readings),
            _disk(readings),
            *_onnx_runtime(),
        ]
        findings += [_versions(server)] if server or not machine.is_elsewhere else []
        findings = [replace(finding, meaning=meaning_of(finding)) for finding in findings]
        if deep:
            findings += _deep(machine, environment, report)
    return Diagnosis(all(finding.state != "fault" for finding in findings), tuple(findings))


def _fault_of(topic: str, error: RunError) -> Finding:
    """Return an error as a finding. Its first sentence is what was found, and the rest the fix."""
    found, _, fix = str(error).partition(". ")
    return Finding(topic, "fault", found, fix or "Fix that, then run doctor again.")


def _report_path(out: AnyPath, deep: bool) -> Path:
    """Return the path of `--out`, refusing a bad one now and not after minutes of work."""
    if not deep:
        raise InputError(
            "--out saves the logs of `doctor --deep`. Add --deep, or use --json to keep the "
            "findings of the plain checks."
        )
    path = Path(out).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out a file, such as doctor.json.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path.parent} is no folder that you can write to. Give another --out.")
    if path.exists() and (not path.is_file() or path.suffix.lower() != ".json"):
        raise InputError(f"--out would overwrite {path}. Name a new file, or one in .json.")
    return path


def _deep(
    machine: Machine, environment: Environment | None, report: Path | None
) -> Sequence[Finding]:
    """Run the deep checks, or return a fault that says why they cannot run here."""
    if missing := [name for name in _DEEP_NEEDS if not find_spec(name)]:
        found = f"they need {', '.join(missing)}, which a cluster's board is installed without"
        fix = "Install dlasplit in full from its clone, as the README shows, and run that copy."
    elif environment is None:
        found, fix = "they need TensorRT", "Fix TensorRT as said above, then run doctor again."
    else:
        from dlasplit.doctor.deep import run_deep_checks

        return run_deep_checks(machine, environment, report)
    if report:
        found += f"; {report} was not written"
    meaning = "What a search assumes about this board is unchecked."
    return [Finding("Deep checks", "fault", f"skipped: {found}", fix, meaning)]


def _tensorrt(machine: Machine, readings: Readings) -> tuple[Environment | None, list[Finding]]:
    """Find TensorRT, and return its environment with the findings on it and on its DLA cores."""
    try:
        environment = find_environment(machine)
    except RunError as error:
        return None, [
            _fault_of("TensorRT", error),
            Finding("DLA cores", "unknown", "only TensorRT can tell"),
        ]
    return environment, [
        Finding(
            "TensorRT", "ok", f"{environment.tensorrt} on {readings.module or environment.gpu}"
        ),
        Finding("Its Python", "ok", environment.python),
        _dla_cores(environment, readings),
    ]


def _onnx_runtime() -> Iterator[Finding]:
    """Yield the finding on ONNX Runtime, if it is installed. A cluster's board needs none."""
    if version := onnx_runtime.installed_version():
        if fault := onnx_runtime.find_fault():
            yield Finding("ONNX Runtime", "fault", fault.found, fault.fix)
        else:
            yield Finding("ONNX Runtime", "ok", version)


def _power_rails(readings: Readings) -> Iterator[Finding]:
    if unreadable := readings.unreadable_rails:
        found = f"this user may not read {count(unreadable, 'file')} of the power sensors"
        yield Finding("Rails", "warning", found, power.UNREADABLE_REMEDY)
    elif readings.rails:
        yield Finding("Rails", "ok", f"{power.module_watts(readings.rails):.1f} W now")


def _dla_cores(environment: Environment, readings: Readings) -> Finding:
    """Return the finding on the DLA cores, with the likeliest reason if there are none.

    The module's name tells whether there should be any, but a container may hide that name too.
    """
    module, topic = readings.module, "DLA cores"
    version = tuple(map(int, re.findall(r"\d+", environment.tensorrt)[:2]))
    is_jetson = bool(module) or environment.capability in CHIPS
    if environment.dla_cores:
        return Finding(topic, "ok", count(environment.dla_cores, "core"))
    if not is_jetson or (module or "").startswith(_WITHOUT_DLA):
        return Finding(topic, "warning", f"{module or environment.gpu} has none", _NO_DLA_FIX)
    if WITHOUT_DLA[0] <= version < WITHOUT_DLA[1]:
        found = f"TensorRT {environment.tensorrt} has no DLA support"
        return Finding(topic, "fault", found, JETPACK_WITH_DLA)
    if not readings.is_container:
        fix = "Install nvidia-l4t-dla-compiler, and put this user in the group `video`."
        return Finding(topic, "fault", f"TensorRT sees none of {module or environment.gpu}'s", fix)
    found = f"this container hides those of {module}"
    if not module:
        found = (
            "this container shows none, and hides the module's name, which would tell if it should"
        )
    fix = (
        "Start it with --runtime nvidia, with nvidia-l4t-dla-compiler installed on the host. "
        "`cat /proc/device-tree/model` there names the module: an Orin Nano has no DLA."
    )
    return Finding(topic, "fault", found, fix)


def _power_mode(machine: Machine) -> Finding:
    try:
        mode = machine.power_mode()
    except RunError as error:
        return Finding("Power mode", "fault", "nvpmodel hangs", str(error))
    if mode == "unknown":
        return Finding("Power mode", "unknown", "nvpmodel does not tell")
    return Finding("Power mode", "ok", mode)


def _clocks(readings: Readings) -> Finding:
    if (is_locked := readings.clocks_locked) is None:
        return Finding("Clocks", "unknown", "this machine does not show them")
    if is_locked:
        return Finding("Clocks", "ok", "locked")
    fix = "Run `sudo jetson_clocks`, and again after each restart."
    return Finding("Clocks", "warning", "not locked, so timings will wander", fix)


def _temperature(readings: Readings) -> Finding:
    degrees, is_throttled = readings.temperature_c, readings.is_throttled
    found = "no sensor can be read" if degrees is None else f"{degrees:.0f} \u00b0C"
    if is_throttled or (degrees or 0) >= _HOT_C:
        if is_throttled:
            found += ", and throttled"
        return Finding("Temperature", "warning", found, "Check the fan and the air around it.")
    return Finding("Temperature", "unknown" if degrees is None else "ok", found)


def _disk(readings: Readings) -> Finding:
    free = readings.free_bytes
    found = f"{format_bytes(free)} free in {readings.cache_folder}"
    if free >= _AMPLE_FREE:
        return Finding("Disk", "ok", found)
    fix = f"Free {format_bytes(_AMPLE_FREE)}, or set XDG_CACHE_HOME to a larger disk."
    return Finding("Disk", "fault" if free < _LEAST_FREE else "warning", found, fix)


def _versions(server: str | None) -> Finding:
    """Return the finding on whether this machine has the versions of the head at `server`."""
    own = versions()
    listed = ", ".join(f"{name} {number}" for name, number in own.items())
    if not server:
        return Finding("Versions", "unknown", listed, "Give --server to compare with the head's.")
    from dlasplit.client.http import Client

    try:
        theirs = Client(server, needs_token=False).json("GET", "/health")
    except DlasplitError as error:
        return Finding("Versions", "fault", "the head could not be asked", str(error))
    differing = [
        f"{name} is {number} here and {theirs.get(name)} on the head"
        for name, number in own.items()
        if theirs.get(name) != number
    ]
    if differing:
        fix = "Run deploy/install-board.sh from the same checkout as the head's."
        return Finding("Versions", "fault", "; ".join(differing), fix)
    return Finding("Versions", "ok", f"{listed}, as on the head")
