"""How long `inspect` takes on 100 MB of log, and in how much memory.

python -m benchmarks.inspect_time LOG...

Each log is grown in two ways: by repeating the whole run, and by repeating its middle.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZE = 100_000_000

_INSPECT = """
import sys
from benchmarks.memory import peak_mb
from dlasplit.cli.main import main
assert main(["inspect", sys.argv[1], "--json"]) == 0
print(peak_mb())
"""


def grown(log: bytes) -> dict[str, bytes]:
    """Return the log grown to `SIZE` in each of the two ways, by the name of the way."""
    first, *middle, last = log.splitlines(keepends=True)
    body = b"".join(middle)
    return {
        "many runs": log * (SIZE // len(log) + 1),
        "one run": first + body * (SIZE // len(body) + 1) + last,
    }


def main() -> None:
    print("| Log | Grown to | Seconds | Peak MB |\n|---|---|---|---|")
    with tempfile.NamedTemporaryFile() as file:
        for log in map(Path, sys.argv[1:]):
            for how, content in grown(log.read_bytes()).items():
                Path(file.name).write_bytes(content)
                began = time.monotonic()
                command = [sys.executable, "-c", _INSPECT, file.name]
                peak = subprocess.run(command, capture_output=True, check=True).stdout.split()[-1]
                print(
                    f"| {log.name} | {how} | {time.monotonic() - began:.1f} | {float(peak):.0f} |"
                )


if __name__ == "__main__":
    main()
