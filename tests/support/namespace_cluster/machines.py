"""Machines made of Linux namespaces, which reach only each other and end with their processes."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_CLONE_NEWNET = 0x40000000


def can_make_machines() -> bool:
    """Return whether this user may make network namespaces and bridges."""
    command = ["unshare", "--net", "--mount", "ip", "link", "add", "name", "br0", "type", "bridge"]
    with suppress(FileNotFoundError):
        return subprocess.run(command, capture_output=True).returncode == 0
    return False


class Machine:
    """A network namespace with a small disk of its own, which is mounted at `state`.

    `enter` is the prefix that runs a command on the machine, and `disk` shows its disk from
    outside.
    """

    def __init__(self, name: str, state: Path, disk_mb: int = 1) -> None:
        script = f'mount -t tmpfs -o size={disk_mb}m none "$0" && ip link set lo up && echo && cat'
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", script, state],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout and self._holder.stdout.readline(), "no namespace was made"
        self.name, self.pid = name, self._holder.pid
        self.disk = Path(f"/proc/{self.pid}/root", *state.parts[1:])
        self.enter = ["nsenter", f"--target={self.pid}", "--net", "--mount"]

    def ip(self, words: str) -> None:
        """Run the `ip` command on this machine."""
        subprocess.run([*self.enter, "ip", *words.split()], check=True)

    def plug_into(self, switch: "Machine", address: str) -> None:
        """Connect this machine to the bridge on `switch`, under this IP address."""
        switch.ip(f"link add name {self.name} type veth peer name eth0 netns {self.pid}")
        switch.ip(f"link set dev {self.name} master br0 up")
        self.ip(f"address add {address}/24 dev eth0")
        self.ip("link set dev eth0 up")

    def processes(self, pattern: str = "") -> list[psutil.Process]:
        """Return the living processes on this machine whose command lines hold `pattern`."""
        network, found = Path(f"/proc/{self.pid}/ns/net").readlink(), []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                is_here = Path(f"/proc/{process.pid}/ns/net").readlink() == network
                words = " ".join(process.cmdline()) if is_here else ""
                is_holder = process.pid in (self.pid, os.getpid()) or process.ppid() == self.pid
                if words and pattern in words and not is_holder:
                    found.append(process)
        return found

    @contextmanager
    def network(self) -> Iterator[None]:
        """Make this thread's connections from this machine."""
        setns = ctypes.CDLL(None).setns
        with (
            Path("/proc/thread-self/ns/net").open() as own,
            Path(f"/proc/{self.pid}/ns/net").open() as theirs,
        ):
            assert setns(theirs.fileno(), _CLONE_NEWNET) == 0
            try:
                yield
            finally:
                setns(own.fileno(), _CLONE_NEWNET)

    def close(self) -> None:
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._holder.communicate()
