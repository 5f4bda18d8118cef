"""The fault benchmark: `sudo python -m benchmarks.faults [EVENTS [SEED]]`."""

import math
import random
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from tests.support.namespace_cluster.fault_run import run_with_faults


def main(events: int = 100, seed: int = 0) -> None:
    def choose(faults: Sequence[str], rng: random.Random) -> Sequence[str]:
        repeats = math.ceil(events / len(faults))
        return rng.sample(list(faults) * repeats, events)

    began, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="faults-"))
    print(f"The logs are in {folder}.", flush=True)
    audit = run_with_faults(
        folder, seed, choose, boards=3, say=lambda line: print(line, flush=True)
    )
    print(f"After {(time.monotonic() - began) / 60:.0f} min: {audit}")
    failed = audit.lost or audit.counted_twice or audit.orphans or not audit.is_export_valid
    sys.exit(bool(failed))


main(*map(int, sys.argv[1:]))
