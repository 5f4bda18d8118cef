"""A Ray node started as a user would, on loopback, with a folder of its own."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from dlasplit_workers.cluster.runtime import LOOPBACK, QUIET, private_home


@contextmanager
def running_head(folder, environment, boards):
    """Start a Ray head. Yield its address, and the variables that a driver needs to join it."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(16)}
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, (folder / "ray.log").open("w") as log:
        head = subprocess.Popen(
            [
                Path(sys.executable).with_name("ray"),
                *("start", "--head", "--block", "--include-dashboard=false", f"--port={port}"),
                *("--node-ip-address=127.0.0.1", "--num-cpus=0", "--num-gpus=0"),
                *(f"--temp-dir={scratch}", "--object-store-memory=100000000"),
                f'--resources={{"board": {boards}}}',
            ],
            env=os.environ | QUIET | LOOPBACK | private_home(folder) | token | environment,
            cwd=folder,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            while "Ray runtime started" not in (said := (folder / "ray.log").read_text()):
                assert head.poll() is None, said
                time.sleep(0.2)
            yield f"127.0.0.1:{port}", token
        finally:
            head.terminate()
            with suppress(subprocess.TimeoutExpired):
                head.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(head.pid, signal.SIGKILL)
            head.wait()
