"""One Ray node, as deploy/ runs it: `python -m dlasplit_workers.cluster.node head|board`.

It stays in the foreground, and ends with all of its processes as soon as Ray's do, so that its
service manager can start it afresh. A node that was declared dead cannot rejoin in any other way.
"""

import argparse
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from dlasplit_spaces.errors import DlasplitError, InputError, Outage
from dlasplit_workers.cluster.discovery import NAME_LABEL, RESOURCE
from dlasplit_workers.cluster.runtime import (
    LOOPBACK,
    QUIET,
    UNDISTURBED,
    private_home,
    route_to,
    split_address,
)

_DEFAULTS = {
    "RAY_gcs_rpc_server_reconnect_timeout_s": "20",
    "RAY_ROTATION_MAX_BYTES": str(10 * 2**20),
    "RAY_ROTATION_BACKUP_COUNT": "1",
}
# Even when told their address, `ray start` and its agents look for the route to a public DNS
# server. The switch that stops the agents would make `ray start` refuse, so it is set after import.
_RAY_WITH_FIXED_IP = (
    "import os; from ray._private import services; from ray.scripts.scripts import main; "
    "os.environ.update({switch!r}); "
    "services.node_ip_address_from_perspective = lambda *_: {ip!r}; main()"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=("head", "board"))
    parser.add_argument("--head", metavar="IP:PORT", required=True, help="as the boards reach it")
    parser.add_argument("--state", metavar="DIR", type=Path, required=True, help="its own folder")
    parser.add_argument("--name", default=socket.gethostname())
    parser.add_argument("--boards", metavar="N", type=int, help="more than 1 only if simulated")
    flags = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(_run(_command(flags), _environment(flags.state, flags.head)))
    except (DlasplitError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        pass


def _environment(state: Path, head: str) -> dict[str, str]:
    """Clear the state folder of earlier runs, and return the environment for `ray start`."""
    if not os.environ.get("RAY_AUTH_TOKEN") and not os.environ.get("RAY_AUTH_TOKEN_PATH"):
        raise InputError("Set RAY_AUTH_TOKEN_PATH to a file with the cluster's token.")
    for leftovers in ("ray", "tmp"):  # the logs of earlier runs
        shutil.rmtree(state / leftovers, ignore_errors=True)
        (state / leftovers).mkdir(parents=True, exist_ok=True)
    own = {"RAY_AUTH_MODE": "token", "TMPDIR": str(state / "tmp"), **private_home(state)}
    loopback = LOOPBACK if head.startswith("127.") else {}
    return _DEFAULTS | os.environ | QUIET | UNDISTURBED | loopback | own


def _command(flags: argparse.Namespace) -> list[str]:
    """Return the `ray start` command line for this node's role."""
    if flags.role == "head":
        host, port = split_address(flags.head)
        if 10001 <= port <= 19999:
            raise InputError("Ray keeps ports 10001 to 19999 for its workers. Give --head another.")
        ip = socket.gethostbyname(host)
        role = ["--head", f"--port={port}", "--include-dashboard=false"]
    else:
        ip, role = _own_ip(flags.head), [f"--address={flags.head}"]
    boards = flags.boards
    if boards is None:
        boards = 1 if flags.role == "board" else 0
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", flags.name)[:63].strip("._-")
    return [
        *(
            sys.executable,
            "-c",
            _RAY_WITH_FIXED_IP.format(ip=ip, switch=LOOPBACK),
            "start",
            "--block",
            *role,
        ),
        *(f"--node-ip-address={ip}", f"--temp-dir={flags.state.absolute() / 'ray'}"),
        *("--num-cpus=0", "--num-gpus=0", f"--object-store-memory={200 * 2**20}"),
        *(f"--resources={json.dumps({RESOURCE: boards})}", f"--labels={NAME_LABEL}={name}"),
    ]


def _own_ip(head: str) -> str:
    """Return this machine's address as the head sees it.

    This waits for the head, which after a power cut may start later than its boards.
    """
    last_message = None
    while True:
        try:
            return route_to(head)
        except Outage as error:
            if str(error) != last_message:
                last_message = str(error)
                print(f"Waiting. {last_message}", flush=True)
            time.sleep(1)


def _run(command: list[str], environment: dict[str, str]) -> int:
    """Run Ray until it ends, kill what it leaves behind, and return a status that is never 0."""
    ray = subprocess.Popen(command, env=environment, start_new_session=True)
    try:
        return ray.wait() or 1
    finally:
        ray.terminate()
        with suppress(subprocess.TimeoutExpired):
            ray.wait(5)
        with suppress(ProcessLookupError):
            os.killpg(ray.pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
