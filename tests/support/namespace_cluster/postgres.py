"""A PostgreSQL server of our own, on a socket in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "p%40ss-word"


def programs() -> Path | None:
    """Return the folder of PostgreSQL's programs, if any. Debian keeps it off the path."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).parent for path in reversed(found) if path), None)


class Postgres:
    """A running PostgreSQL server with an empty database at `url`."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        (self._folder / "password").write_text(PASSWORD.replace("%40", "@"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self.url = f"postgresql://dlasplit:{PASSWORD}@/postgres?host={self._folder}"
        self._run(
            "initdb", "-Ddata", "-Udlasplit", "--pwfile=password", "-Ascram-sha-256", "-EUTF8"
        )
        self.start()

    def start(self) -> None:
        self._run("pg_ctl", "start", "-Ddata", "-llog", "-o", f"-h '' -k {self._folder}")

    def crash(self) -> None:
        """Stop the server at once, without a clean shutdown."""
        self._run("pg_ctl", "stop", "-Ddata", "-mimmediate")

    def close(self) -> None:
        if (self._folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def _run(self, program: str, *words: str) -> None:
        folder = programs()
        assert folder, "PostgreSQL is not installed"
        subprocess.run(
            [folder / program, *words],
            cwd=self._folder,
            user=self._user,
            check=True,
            stdout=subprocess.DEVNULL,
        )
