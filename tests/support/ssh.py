"""A board behind a real OpenSSH server, which has only Python 3.8, NumPy and the TensorRT double.

The server and the `ssh` client each run in a network namespace of their own, and reach only each
other. The board sees neither the tests' files nor dlasplit's code.
"""

import os
import shlex
import shutil
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest

from tests.support.namespace_cluster.machines import Machine, can_make_machines
from tests.support.tensorrt import DOUBLES, double_environment, python38

HOST, PORT = "10.99.0.2", 2222
ADDRESS = f"ssh://root@{HOST}:{PORT}"

_SSHD = shutil.which("sshd") or "/usr/sbin/sshd"
_PACKAGES = [Path(__file__).parents[2] / name for name in ("optimizer", "workers", "search_spaces")]


class SshBoard:
    """The server, and the folder `client` with an `ssh` that reaches it and that one's keys."""

    def __init__(self, client, laptop, board, home):
        self.client, self.laptop, self.board, self._home = client, laptop, board, home
        self.disk = board.disk
        for key in (client / "key", self.disk / "host_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        shutil.copyfile(client / "key.pub", self.disk / "authorized_keys")
        host_key = (self.disk / "host_key.pub").read_text()
        (client / "known_hosts").write_text(f"[{HOST}]:{PORT} {host_key}")
        (client / "config").write_text(
            f"IdentityFile {client}/key\nIdentitiesOnly yes\n"
            f"UserKnownHostsFile {client}/known_hosts\n"
            f"Host jetson\n  HostName {HOST}\n  Port {PORT}\n  User root\n  RequestTTY force\n"
        )
        command = shlex.join([*laptop.enter, shutil.which("ssh"), "-F", f"{client}/config"])
        (client / "ssh").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (client / "ssh").chmod(0o755)
        (self.disk / "sshd_config").write_text(
            f"ListenAddress {HOST}:{PORT}\nHostKey {home}/host_key\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {home}/authorized_keys\nPasswordAuthentication no\n"
            f"ForceCommand sh {home}/login\nSetEnv HOME={home}\n"
        )
        for hidden in ("/run", *_PACKAGES):
            subprocess.run([*board.enter, "mount", "-t", "tmpfs", "none", hidden], check=True)
        subprocess.run([*board.enter, "mkdir", "/run/sshd"], check=True)
        self.use()
        self.start()

    def use(self, **settings):
        """Give later logins the double with these settings. Their shell greets them, as many do."""
        variables = {
            "TENSORRT_DOUBLE": double_environment(self._home, **settings)["TENSORRT_DOUBLE"],
            "PYTHONPATH": DOUBLES,
            "PATH": f"{Path(python38()).parent}:/usr/bin:/bin",
            "DLASPLIT_LOCK_DIR": self._home,
            "TMPDIR": self._home,
        }
        exports = shlex.join(f"{name}={value}" for name, value in variables.items())
        script = f'export {exports}\necho Welcome\neval "exec $SSH_ORIGINAL_COMMAND"\n'
        (self.disk / "login").write_text(script)

    def start(self):
        command = [*self.board.enter, _SSHD, "-f", f"{self._home}/sshd_config"]
        subprocess.run(command, check=True)
        wait_until(lambda: self.board.processes("[listener]"))

    def power_off(self):
        for process in self.board.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def pythons(self):
        """Return the agents and their children."""
        return self.board.processes("python")


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)


@contextmanager
def board_behind_ssh(tmp_path_factory):
    """Yield the board at `ADDRESS`, with its `ssh` first on the PATH."""
    if not Path(_SSHD).exists() or not can_make_machines():
        pytest.skip("there is no OpenSSH server, or no right to make network namespaces")
    python38()
    client, home = tmp_path_factory.mktemp("ssh"), tmp_path_factory.getbasetemp()
    with (
        closing(Machine("laptop", tmp_path_factory.mktemp("laptop"))) as laptop,
        closing(Machine("board", home, disk_mb=64)) as board,
    ):
        laptop.ip("link add name br0 type bridge")
        laptop.ip("address add 10.99.0.1/24 dev br0")
        laptop.ip("link set dev br0 up")
        board.plug_into(laptop, HOST)
        server = SshBoard(client, laptop, board, home)
        with mock.patch.dict(os.environ, PATH=f"{client}:{os.environ['PATH']}"):
            yield server
