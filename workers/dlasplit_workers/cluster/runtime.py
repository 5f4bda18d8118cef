"""Starting a private Ray, or joining a running one, without contacting any outside service."""

import functools
import ipaddress
import logging
import os
import secrets
import shutil
import site
import socket
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dlasplit_spaces.errors import InputError, Outage

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # a head otherwise posts once, to say that they are off
    "TPU_VISIBLE_CHIPS": "",  # looking for a TPU may ask a cloud's metadata service
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the current folder
}
"""The variables that keep Ray from contacting outside services and from uploading files."""

LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray's only switch for staying on 127.0.0.1
}
UNDISTURBED = {
    "RAY_memory_monitor_refresh_ms": "0",  # a build may fill the memory, and must not be killed
    "RAY_worker_niceness": "0",
    "RAY_worker_oom_score_adjustment": "0",
    "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1",
}
"""The variables that keep Ray from killing or slowing a build, or hiding the GPU from it."""


def private_home(folder: Path) -> dict[str, str]:
    """Make `folder` a home for Ray's processes, and return the variables that select it.

    A head asks three clouds' metadata services where it is, unless its home holds the file that is
    written here.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}


@contextmanager
def private_ray() -> Iterator[None]:
    """Run a Ray instance of our own, which listens only on loopback and requires a token."""
    # Ray keeps its sockets in this folder, and their paths may not pass 107 bytes.
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) < 20 else "/tmp"
    folder = Path(tempfile.mkdtemp(prefix="dlasplit-", dir=parent))
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _token()}
    try:
        with _session(
            QUIET | LOOPBACK | UNDISTURBED | token | private_home(folder),
            address="local",
            num_cpus=0,
            num_gpus=0,
            object_store_memory=200 * 2**20,
            include_dashboard=False,
            _temp_dir=str(folder),
        ):
            yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """Join the cluster whose head is at `address`. This machine must be one of its nodes."""
    own_ip = route_to(address)
    if ipaddress.ip_address(own_ip).is_loopback:
        session = _session(QUIET | LOOPBACK, address=address)
    else:
        session = _session(QUIET, address=address, _node_ip_address=own_ip)
    with session:
        yield


def split_address(address: str) -> tuple[str, int]:
    """Return the host and the port of `HOST:PORT`, or raise `InputError`."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise InputError(
            f"--cluster takes the head's HOST:PORT, such as head:6379, not {address!r}."
        )
    return host.strip("[]"), int(port)


def route_to(address: str) -> str:
    """Return this machine's address as the head sees it, or raise `Outage` if no head answers.

    Ray itself would retry a dead head for minutes.
    """
    try:
        with socket.create_connection(split_address(address), timeout=10) as connection:
            return str(connection.getsockname()[0])
    except OSError as error:
        raise Outage(
            f"No Ray head answers at {address} ({error.strerror or error}). "
            "Check the address, and that `ray start --head` runs there."
        ) from error


@contextmanager
def _session(environment: Mapping[str, str], **options: Any) -> Iterator[None]:
    """Keep Ray initialised for the block. `environment` applies only while Ray starts."""
    with _environment(environment):
        import ray
        from ray._private import ray_constants

        if ray.is_initialized():
            raise InputError("This process already uses Ray. Call ray.shutdown() before searching.")
        # Ray reads these two when it is imported, which the caller may have done before.
        ray_constants.ENABLE_RAY_CLUSTER = not LOOPBACK.keys() & environment.keys()
        ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
        try:
            ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
        except BaseException as error:
            ray.shutdown()
            if not isinstance(error, Exception):
                raise
            cause = " ".join(str(error).split())[:400]
            raise Outage(
                f"Ray could not be reached: {cause} (All nodes need the same Ray, the same Python "
                "and the same token, and the search must run on one of them.)"
            ) from error
    try:
        yield
    finally:
        # With its head gone, Ray would wait a minute to disconnect.
        shutdown = threading.Thread(target=ray.shutdown, daemon=True)
        shutdown.start()
        shutdown.join(None if options["address"] == "local" else 5)


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set variables for the processes that Ray starts, and give the caller its own back."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@functools.cache
def _token() -> str:
    """Return one token for the life of the process, since Ray keeps the first that it reads."""
    return secrets.token_hex(32)
