"""What rewrites and build options gain the guided search, and what they cost it in builds.

python -m benchmarks.search.choices [MODELS]
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, get_args

import onnx

from benchmarks.search.methods import guided
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.plan import Plan, RewriteName
from dlasplit_spaces.rewrites.variants import ModelVariant, rewritten_variants
from dlasplit_spaces.runtimes import Runtime
from dlasplit_spaces.space.definition import BuildSection
from dlasplit_spaces.space.options import with_options
from dlasplit_workers.simulator.engine import SimulatedEngine
from dlasplit_workers.trt.capabilities import offers_of
from tests.support.exports import filled
from tests.support.search.boards import Plain
from tests.support.search.cases import cost_of, goals
from tests.support.search.lab import Lab
from tests.support.search.optimum import best_plan

_BOARDS = {"agx-orin": (8, 7), "agx-xavier": (7, 2)}
_SEEDS = (10, 11, 12)
_BUILDS = 20
_NOISE = 1.02

Variants = Sequence[tuple[tuple[str, ...], Graph]]


class WithOptions(Plain):
    """A simulated board with the rewrites and all of a real board's build options.

    The optimization level and the SRAM change nothing here, so trying them wastes builds.
    """

    def __init__(self, name: str, variants: Variants, runtime: Runtime | None) -> None:
        super().__init__(name, variants[0][1])
        self._boards = {rewrites: Plain(name, graph) for rewrites, graph in variants}
        offers = offers_of(self.target, _BOARDS[name], has_dla=True)
        others = [replace(board.space, rewrites=names) for names, board in self._boards.items()]
        self.space = with_options(self.space, BuildSection(), offers, runtime).with_variants(
            others[1:]
        )

    def _engine(self, plan: Plan) -> SimulatedEngine:
        return self._boards[plan.rewrites].costs.engine(plan)


class ChoicesScores(NamedTuple):
    """The scores of one guided search, with the rewrites and build options on or off."""

    problem: tuple[str, str, str, int]
    """The model, the board, the objective and the seed."""

    choices: str
    builds: int
    scores: dict[int, float]
    """The pick's true cost over the optimum without these choices, by the builds allowed."""


def variants_of(model: onnx.ModelProto) -> Variants:
    """Return the rewrites and the graph of each variant of a model, the original first."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, source := Path(folder, "source.onnx"))
        own = ModelVariant(
            source.with_stem("model"), prepare(source, source.with_stem("model")), {}
        )
        return [
            (variant.rewrites, variant.graph)
            for variant in (own, *rewritten_variants(own, get_args(RewriteName), Path(folder)))
        ]


def _search(setting: tuple[Path, str]) -> list[ChoicesScores]:
    path, name = setting
    variants = variants_of(filled(path))
    plain = Plain(name, variants[0][1])
    boards = {
        "Off": plain,
        "On": WithOptions(name, variants, None),
        "On, --for cpp": WithOptions(name, variants, "cpp"),
    }
    runs = []
    for goal in goals(plain):
        optimum_ms = cost_of(plain, goal, best_plan(plain, goal)).objective_ms
        for seed in _SEEDS:
            for choices, board in boards.items():
                guided(lab := Lab(board, goal, seed, _BUILDS))
                scores = {
                    n: cost_of(board, goal, lab.pick(n)).score(optimum_ms) for n in (8, 12, 20)
                }
                runs.append(
                    ChoicesScores(
                        (path.stem, name, goal.minimize, seed), choices, len(lab.trials), scores
                    )
                )
    return runs


def _report(runs: Sequence[ChoicesScores]) -> None:
    off = {run.problem: run.scores[_BUILDS] for run in runs if run.choices == "Off"}
    print("| Objective | Choices | Builds | 8 builds | 12 builds | 20 builds | Best | Worse |")
    for objective, choices in dict.fromkeys((run.problem[2], run.choices) for run in runs):
        selected = [run for run in runs if (run.problem[2], run.choices) == (objective, choices)]
        scores = [[run.scores[builds] for run in selected] for builds in (8, 12, _BUILDS)]
        cells = " | ".join(
            f"{statistics.median(column):.3f} ({max(column):.2f})" for column in scores
        )
        builds = [run.builds for run in selected]
        worse = sum(run.scores[_BUILDS] > _NOISE * off[run.problem] for run in selected)
        print(
            f"| {objective} | {choices} | {statistics.median(builds):g} ({max(builds)}) | {cells} "
            f"| {min(scores[-1]):.2f} | {worse} of {len(selected)} |"
        )
    for run in runs:
        if run.scores[_BUILDS] > _NOISE * off[run.problem]:
            print(f"Worse: {run}, against {off[run.problem]:.3f}")
        if run.choices == "Off" and run.scores[12] > 1.03:
            print(f"Over 1.03 after 12 builds: {run}")


def main(models: str = "../shared/data/models") -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each core has a process already
    settings = [
        (path, name) for path in sorted(Path(models).glob("*.skeleton")) for name in _BOARDS
    ]
    with multiprocessing.get_context("spawn").Pool() as pool:
        _report([run for batch in pool.imap_unordered(_search, settings) for run in batch])


if __name__ == "__main__":
    main(*sys.argv[1:])
