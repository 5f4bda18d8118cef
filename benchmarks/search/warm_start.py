"""Count the builds that `--start-from` saves when a retrained model is searched again.

Each board is searched from nothing, and then again with other noise: from nothing, from the first
search's best plans, and from those plans and its costs.
"""

import argparse
import multiprocessing
import os
import secrets
import statistics
from dataclasses import replace
from pathlib import Path

from benchmarks.search.report import markdown_table
from dlasplit.goal import Goal
from dlasplit.samplers.guided import GuidedSampler
from dlasplit.selection.ranking import FINALISTS, ranked
from tests.support.exports import filled, graph_of
from tests.support.search.cases import cost_of
from tests.support.search.lab import Lab
from tests.support.search.random_boards.board import RandomBoard
from tests.support.search.random_boards.problems import problems
from tests.support.search.random_boards.reference import best_known

_BUILDS = 24
_STARTS = ("Nothing", "The best plans", "The best plans and the costs")


def main() -> None:
    parser = argparse.ArgumentParser(f"python -m {__spec__.name}", description=__doc__)
    flag = parser.add_argument
    flag("models", nargs="?", type=Path, default="../shared/data/models", help="their folder")
    flag("--seed", type=int, default=secrets.randbelow(10**6), help="default: a new one")
    arguments = parser.parse_args()
    print(f"Simulated, with the seed {arguments.seed}.\n", flush=True)

    files = sorted(arguments.models.glob("*.skeleton"))
    boards = [(file, seed) for seed, file in enumerate(2 * files, arguments.seed)]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each core has a process already
    with multiprocessing.get_context("spawn").Pool() as pool:
        searches = [one for pair in pool.starmap(_search_board, boards, 1) for one in pair]
    rows = []
    for start, results in zip(_STARTS, zip(*searches, strict=True), strict=True):
        builds, gaps = zip(*results, strict=True)
        within = f"{sum(gap <= 0.02 for gap in gaps)} of {len(gaps)}"
        spread = f"{statistics.median(builds):g}", f"{statistics.fmean(builds):.1f}"
        rows.append([start, *spread, within, f"{max(gaps):.1%}"])
    print(markdown_table(["Starting from", "Builds, median", "Mean", "Within 2%", "Worst"], rows))


def _search_board(file: Path, seed: int) -> list[list[tuple[int, float]]]:
    board = RandomBoard(graph_of(filled(file)), seed)
    return [_search(board, goal) for goal in problems(board)]


def _search(board: RandomBoard, goal: Goal) -> list[tuple[int, float]]:
    """Return the builds of each start, and how far its pick is from the best plan known."""
    first = Lab(board, goal, board.seed, _BUILDS)
    first.drive(GuidedSampler(board.space, goal, first.seed, chip=board.probe.chip))
    leaders = [one for one in ranked(first.trials, goal)[:FINALISTS] if not one.baseline]
    costs = [replace(one, number=-1 - one.number) for one in first.trials]
    labs = []
    for plans, earlier in ([], []), (leaders, []), (leaders, costs):
        labs.append(lab := Lab(board, goal, board.seed + 1, _BUILDS))
        for leader in plans:
            lab.build(leader.params)
        sampler = GuidedSampler(board.space, goal, lab.seed, chip=board.probe.chip, earlier=earlier)
        lab.drive(sampler)
    picks = [lab.pick(_BUILDS) for lab in labs]
    best_ms = cost_of(board, goal, best_known(board, goal, filter(None, picks))).objective_ms
    gaps = (max(cost_of(board, goal, pick).score(best_ms) - 1, 0) for pick in picks)
    return [(len(lab.trials), gap) for lab, gap in zip(labs, gaps, strict=True)]


if __name__ == "__main__":
    main()
