"""Search for deployments on simulated boards, and compare each with exhaustive search and rivals.

The scenarios are drawn from the seed. Give one that no tuning has seen, or none for a new one.
"""

import argparse
import functools
import math
import multiprocessing
import os
import random
import secrets
import statistics
from collections.abc import Sequence
from pathlib import Path

from benchmarks.deployments.cases import Case, Score, score_of
from benchmarks.search.report import markdown_table

_BOARDS = ("agx-orin", "agx-xavier")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.deployments", description=__doc__)
    flag = parser.add_argument
    flag("models", nargs="?", type=Path, default="../shared/data/models", help="their folder")
    flag("--seed", type=int, default=secrets.randbelow(10**6), help="default: a new one")
    flag("--cases", type=int, default=20, help="for each table (default 20)")
    arguments = parser.parse_args()
    print(f"Simulated, with the seed {arguments.seed}.", flush=True)

    rng, files = random.Random(arguments.seed), sorted(arguments.models.glob("*.skeleton"))
    numbers = range(arguments.cases)
    seed = functools.partial(rng.randrange, 10**6)
    cases = {
        "Least GPU time": [
            Case("gpu-time", _BOARDS[n % 2], rng.sample(files, 2 + n // 2 % 4), seed())
            for n in numbers
        ],
        "Most throughput": [
            Case("throughput", _BOARDS[n % 2], [files[n // 2 % len(files)]], seed())
            for n in numbers
        ],
        "Most throughput of several": [
            Case("throughput", _BOARDS[n % 2], rng.sample(files, 2 + n // 2 % 4), seed())
            for n in numbers
        ],
    }
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each core has a process already
    with multiprocessing.get_context("spawn").Pool() as pool:
        for title, own in cases.items():
            _print_scores(title, pool.map(score_of, own, 1))


def _print_scores(title: str, scores: Sequence[Score]) -> None:
    """Print how much more the search's deployment costs than each rival's, where both have one."""
    rows = []
    for rival in scores[0].rivals:
        pairs = [(score.cost, score.rivals.get(rival, math.inf)) for score in scores]
        ratios = [ours / theirs for ours, theirs in pairs if max(ours, theirs) < math.inf]
        spread = (
            (statistics.median(ratios), min(ratios), max(ratios)) if ratios else (math.nan,) * 3
        )
        counts = (
            len(ratios),
            sum(ratio > 1.03 for ratio in ratios),
            sum(ours < theirs == math.inf for ours, theirs in pairs),
            sum(theirs < ours == math.inf for ours, theirs in pairs),
        )
        rows.append([rival, *(f"{ratio:.3f}" for ratio in spread), *map(str, counts)])
    heads = [
        title,
        "Median",
        "Best",
        "Worst",
        "Both in time",
        "Over 3% worse",
        "Only ours",
        "Only theirs",
    ]
    print("", markdown_table(heads, rows), sep="\n")
    most = max(len(score.case.files) for score in scores)
    seconds = [
        each for score in scores if len(score.case.files) == most for each in score.proposal_s
    ]
    builds, runs = ([getattr(score, name) for score in scores] for name in ("builds", "runs"))
    print(
        f"Builds of a model: {statistics.median(builds):g} (median), {max(builds)} at most. "
        f"Joint runs: {statistics.median(runs):g}, {max(runs)} at most. "
        f"A proposal for {most} models took "
        f"{statistics.median(seconds):.1f} s, {max(seconds):.1f} at most.",
        flush=True,
    )
    for score in scores:
        if score.cost > 1.03 * (best := next(iter(score.rivals.values()))):
            models = ", ".join(file.stem for file in score.case.files)
            print(
                f"- {score.cost / best:.3f} after {score.builds} builds and {score.runs} runs: "
                f"{models} on {score.case.board}"
            )


if __name__ == "__main__":
    main()
