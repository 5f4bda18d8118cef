"""Running the real board's code against the TensorRT double in tests/doubles."""

import json
import os
import sys
from pathlib import Path

import pytest

DOUBLES = Path(__file__).parents[1] / "doubles"


def double_environment(
    folder, version="10.3", dla_cores=2, python=None, fault=None, computes=False
):
    """Return the variables under which `TensorRTBoard()` and a bundle's scripts use the double.

    `version` is 8.5, 8.6, 10.3, 10.16, 11.4, or an older one of which only the number exists.
    With `computes`, an engine's first run gives real outputs. `fault` is one of:

    - at the start: `no-tensorrt`, `no-gpu`;
    - in a build: `crash`, `hang`, `killed`, `terminated`, `lose-gpu`, `oom`, `build-error`;
    - in a run: `run-crash`, `run-hang`, `run-oom`, `run-error`;
    - `refuse:LAYER`, which passes the probe and is then moved to the GPU;
    - under 11.4, `no-int8` or `no-int8:LAYER`, where the DLA takes no layer, or not that, in INT8;
    - `no-loadable`, which builds engines but no standalone loadable;
    - `unpadded-strides`, a DLA format whose strides leave its padding out;
    - `no-blocks`, a log without the DLA's per-layer blocks, and `unescaped`, broken JSON.
    """
    Path(folder).mkdir(parents=True, exist_ok=True)
    settings = {"folder": str(folder), "version": version, "dla_cores": dla_cores, "fault": fault}
    settings["computes"] = computes
    paths = [str(DOUBLES), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    return {
        "DLASPLIT_TRT_PYTHON": str(python or sys.executable),
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(paths)),
        "TENSORRT_DOUBLE": json.dumps(settings),
    }


def journal(folder, event):
    """Return what the double was asked at each `build` event, or at each `load` event."""
    path = Path(folder) / "journal.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [entry for entry in map(json.loads, lines) if entry["event"] == event]


def python38():
    """Return a Python 3.8, as JetPack 5 has. Skip the test where there is none."""
    python = os.environ.get("DLASPLIT_TEST_PYTHON38")
    if not python:
        pytest.skip("DLASPLIT_TEST_PYTHON38 does not name a Python 3.8 with NumPy")
    return python
