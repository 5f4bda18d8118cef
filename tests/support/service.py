"""A running `dlasplit serve`."""

import re
import sys
from contextlib import contextmanager

import requests

from tests.support.commands import finish, start

TOKEN = "a-token-for-the-tests"


class Service:
    """A running service, with an HTTP session that holds its token."""

    def __init__(self, process, root):
        said = process.stderr.readline()
        self.url, self.root, self.process = re.search(r"http://\S+\d", said)[0], root, process
        self.web = requests.Session()
        self.web.headers["Authorization"] = f"Bearer {TOKEN}"

    def ask(self, method, path, **options):
        """Send a request to a route, and return the response."""
        return self.web.request(method, self.url + path, timeout=60, **options)

    def upload(self, files):
        """Upload files, given as contents by name, and return the upload's id."""
        upload = self.ask("POST", "/api/uploads").json()["id"]
        for name, content in files.items():
            assert self.ask("PUT", f"/api/uploads/{upload}/{name}", data=content).ok
        return upload


@contextmanager
def serving(root, *flags, port=0, env=None):
    """Run a service on loopback. At the end, tell the searches that still run to stop."""
    own = {"DLASPLIT_TOKEN": TOKEN, "DLASPLIT_LOCK_DIR": str(root.parent), **(env or {})}
    process = start("serve", "--root", root, "--port", port, *flags, env=own)
    try:
        yield Service(process, root)
    finally:
        if process.poll() is None:
            for study in root.glob("studies/*"):
                (study / "stop").touch()
        process.terminate()
        sys.stderr.write(finish(process).err)
