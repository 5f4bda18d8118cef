"""Nothing reaches out. Programs are traced where loopback is the only network.

They get an environment of their own, without any variable that turns telemetry off, and without the
variables by which ONNX Runtime knows a CI machine. That happens only inside the namespace.
"""

import ipaddress
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import dlasplit
from tests.machine.namespaces import unshare

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
NAME_SERVICES = re.compile(r"htons\((53|853|5353|5355)\)|io\.systemd\.Resolve")
ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "(?:::ffff:)?([^"]+)"')


class Trace(NamedTuple):
    """What a traced program printed, and which addresses its system calls named."""

    stderr: str
    addresses: set
    faults: list
    """Calls that go beyond loopback, look up a name, or make the folder for a device id."""


def traced(folder, *arguments):
    """Run Python with these arguments, and with `folder/home` as its home."""
    (folder / "home").mkdir()
    kept = [f"{name}={os.environ[name]}" for name in ("PATH", "PYTHONPATH") if name in os.environ]
    command = [
        *unshare("net", programs=["ip", "strace"]),
        *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
        *("env", "-i", f"HOME={folder / 'home'}", f"DLASPLIT_LOCK_DIR={folder}", *kept),
        *("strace", "--follow-forks", "--seccomp-bpf", "-qq", "--output", folder / "trace"),
        "--trace=connect,sendto,sendmsg,sendmmsg,?mkdir,mkdirat",
        *(sys.executable, *arguments),
    ]
    ran = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    addresses, faults = set(), []
    for call in (folder / "trace").read_text().splitlines():
        named = {ipaddress.ip_address(v4 or v6) for v4, v6 in ADDRESS.findall(call)}
        addresses |= named
        # ONNX Runtime sends after nine seconds, which a short run may not last, but it writes its
        # device id at once. Ray's processes have a home of their own that is deleted afterwards.
        is_device_id = "mkdir" in call and "/Microsoft" in call
        if is_device_id or NAME_SERVICES.search(call) or not all(a.is_loopback for a in named):
            faults.append(call)
    return Trace(ran.stderr, addresses, faults)


@pytest.mark.parametrize("boards", [1, 2])
def test_a_search_stays_on_this_machine(boards, model, study, tmp_path):
    samples = tmp_path / "samples.npy"
    np.save(samples, np.random.default_rng(0).random((8, 3, 64, 64), np.float32))
    flags = ("--board", "sim:agx-orin", "--boards", boards, "--calib", samples, "--trials", 4)
    trace = traced(tmp_path, "-m", "dlasplit", "search", model, "--study", study, *flags)
    assert trace.faults == []
    assert list((tmp_path / "home").rglob("deviceid")) == []
    assert dlasplit.status(study).best.drift is not None  # so ONNX Runtime ran on the boards
    assert trace.addresses or boards == 1  # so Ray's processes were traced


@pytest.mark.parametrize("first", ["dlasplit", "dlasplit_workers.cluster.host", "benchmarks"])
def test_onnx_runtime_is_silent_in_a_program_that_imports_us_first(first, tmp_path):
    """The second is what a Ray actor imports, on a node that the user may have started."""
    assert traced(tmp_path, "-c", f"import {first}, onnxruntime").faults == []


def test_a_program_that_imported_onnx_runtime_first_is_told_and_its_events_are_stopped(tmp_path):
    program = """
import sys, onnxruntime
stop = onnxruntime.disable_telemetry_events
onnxruntime.disable_telemetry_events = lambda: (stop(), print("stopped", file=sys.stderr))
from dlasplit_spaces import onnx_runtime
onnx_runtime.load(), onnx_runtime.load()
"""
    said = traced(tmp_path, "-c", program).stderr
    assert said.count("import dlasplit first") == 1 and "stopped" in said


def test_the_trace_shows_a_call_to_a_name_server(tmp_path):
    program = "import socket; socket.socket().connect_ex(('127.0.0.1', 53))"
    assert len(traced(tmp_path, "-c", program).faults) == 1
