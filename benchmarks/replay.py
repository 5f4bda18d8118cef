"""The cost model's error on real timings: `python -m benchmarks.replay [DATA]`."""

import statistics
import sys
from pathlib import Path

import numpy as np

from tests.support.replay import errors, recorded_study

_SPLITS = 50


def main() -> None:
    space, trials = recorded_study(Path(sys.argv[1] if sys.argv[1:] else "../shared/data"))
    print("| Engines seen | Median error | 90th percentile | Worst median |\n|---|---|---|---|")
    for seen in (2, 4, 8, 16):
        splits = [errors(space, trials, seen, seed) for seed in range(_SPLITS)]
        median, high = np.quantile(np.concatenate(splits), [0.5, 0.9])
        print(f"| {seen} | {median:.1%} | {high:.1%} | {max(map(statistics.median, splits)):.1%} |")


if __name__ == "__main__":
    main()
