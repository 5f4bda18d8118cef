"""The double's settings, and the guard that holds it to the real API.

api.json was recorded from the real bindings: each enum's values, and each class's members, with
`=` after those that can be assigned.
"""

import functools
import json
import os
import signal
import time
from enum import Enum
from pathlib import Path

_SETTINGS = json.loads(os.environ["TENSORRT_DOUBLE"])
_RECORDED = json.loads(Path(__file__).with_name("api.json").read_text())

DLA_CORES = _SETTINGS["dla_cores"]
FAULT = _SETTINGS["fault"] or ""
FOLDER = Path(_SETTINGS["folder"])
VERSION = next((v for v in _RECORDED if v.startswith(_SETTINGS["version"])), _SETTINGS["version"])
MAJOR = int(VERSION.split(".")[0])
IS_STRONG = MAJOR >= 11
LISTED = _RECORDED.get(VERSION, {"Logger": "", "ILogger": ""})


class _Value(Enum):
    def __int__(self):
        return self.value


@functools.lru_cache(maxsize=None)
def enum(name):
    return _Value(name, LISTED[name])


@functools.lru_cache(maxsize=None)
def _members(kind):
    return {word for base in kind.__mro__ for word in LISTED.get(base.__name__, "").split()}


class Listed:
    """An object with no public members but those of its namesake in the real bindings."""

    def __getattribute__(self, name):
        if not name.startswith("_") and not {name, name + "="} & _members(type(self)):
            raise AttributeError(f"TensorRT {VERSION}: {type(self).__name__} has no {name}")
        return object.__getattribute__(self, name)

    def __setattr__(self, name, value):
        if not name.startswith("_") and name + "=" not in _members(type(self)):
            raise AttributeError(f"TensorRT {VERSION}: cannot set {type(self).__name__}.{name}")
        object.__setattr__(self, name, value)

    def _fill(self, **values):
        self.__dict__.update(values)


def note(event, **facts):
    """Tell the test what the double was asked."""
    with (FOLDER / "journal.jsonl").open("a") as journal:
        journal.write(json.dumps({"event": event, "pid": os.getpid(), **facts}) + "\n")


def break_down(step):
    """End or stall the process, if that is this step's fault."""
    prefix = "" if step == "build" else f"{step}-"
    time.sleep(_SETTINGS.get(f"{step}_s", 0))
    if prefix + "hang" == FAULT:
        time.sleep(600)
    if prefix + "lose-gpu" == FAULT:
        (FOLDER / "gpu-lost").touch()
        os._exit(70)
    signals = {"crash": signal.SIGSEGV, "killed": signal.SIGKILL, "terminated": signal.SIGTERM}
    for name, number in signals.items():
        if prefix + name == FAULT:
            os.kill(os.getpid(), number)
