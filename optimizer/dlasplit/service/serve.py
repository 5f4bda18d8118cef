"""Starting the service: its folder, its lock, its socket and its web server."""

import fcntl
import ipaddress
import logging
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import uvicorn

from dlasplit.disk import AnyPath, disk_errors
from dlasplit.service.app import make_app
from dlasplit.service.config import (
    DEFAULT_HOST,
    DEFAULT_MAX_UPLOAD_MB,
    DEFAULT_PORT,
    Config,
    token_for,
)
from dlasplit.study.server import new_server
from dlasplit.study.settings import plugin_paths
from dlasplit.study.store import check_server
from dlasplit_spaces.errors import InputError
from dlasplit_workers.cluster.runtime import split_address
from dlasplit_workers.specs import board_spec

_log = logging.getLogger(__name__)


def serve(
    root: AnyPath,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    cluster: str | None = None,
    storage: str | None = None,
    allow: Sequence[str] = (),
    plugins: Sequence[AnyPath] = (),
    max_upload_mb: int = DEFAULT_MAX_UPLOAD_MB,
) -> None:
    """Run the service until it is interrupted. The arguments are `dlasplit serve`'s flags."""
    folder = Path(root).expanduser().absolute()
    if cluster:
        split_address(cluster)
    if storage:
        check_server(new_server(storage, ""))
    with disk_errors(folder, then=lambda: "start again"):
        _claim(folder)
        lock = (folder / "service.lock").open("a")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another service has {folder}. Give another --root.") from None
        token, source = token_for(folder)
        config = Config(
            root=folder,
            token=token,
            cluster=cluster,
            storage=storage,
            allowed=tuple(name for given in allow for name in board_spec(given).split(",")),
            plugins=plugin_paths(plugins),
            max_upload_bytes=max_upload_mb * 10**6,
        )
        app = make_app(config)
    with lock, _listening(host, port) as listener, suppress(KeyboardInterrupt):
        address, port = listener.getsockname()[:2]
        shown = f"[{address}]" if ":" in address else address
        _log.info("Serving at http://%s:%d. The token is in %s.", shown, port, source)
        if not ipaddress.ip_address(address).is_loopback:
            _log.warning(
                "Plain HTTP shows the token to the network. Trust it, or add TLS in front."
            )
        settings = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)
        uvicorn.Server(settings).run([listener])


def _claim(folder: Path) -> None:
    """Create the service's folder, or check that an existing one is safe to use.

    The service empties its `uploads`, which must therefore not be a folder of the user's.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    taken = [name for name in ("uploads", "jobs", "studies") if (folder / name).exists()]
    if taken and not (folder / "service.lock").exists():
        raise InputError(f"{folder} has a {taken[0]} of its own. Give --root another folder.")


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error}. Give another --port.") from None
