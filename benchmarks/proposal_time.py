"""How long the guided sampler takes to propose a plan: `python -m benchmarks.proposal_time`.

Each size runs in a fresh process, on both simulated AGX boards and under both kinds of goal. A
proposal is all of the driver's work between two builds, in memory: deciding whether to stop, and
asking Optuna for a trial. Each search has up to 16 builds.
"""

import statistics
import subprocess
import sys
import time

from benchmarks.memory import peak_mb
from dlasplit.goal import Goal
from dlasplit.samplers.guided import GuidedSampler
from dlasplit.selection.default_share import resolve_defaults
from dlasplit_spaces.plan import Choice
from tests.support.exports import graph_of
from tests.support.search.boards import Plain
from tests.support.search.lab import Lab
from tests.support.search.large_models import large_model

_BUILDS = 16


def main() -> None:
    print("| Groups | Proposals | Median, s | Slowest, s | Deciding to stop, s | Peak memory, MB |")
    print("|---|---|---|---|---|---|", flush=True)
    for groups in (200, 2000):
        subprocess.run([sys.executable, "-m", __spec__.name, str(groups)], check=True)


def _time(groups: int) -> None:
    graph = graph_of(large_model(groups))
    proposing, stopping = list[float](), list[float]()
    for name in ("agx-orin", "agx-xavier"):
        board = Plain(name, graph)
        on_gpu_ms = board.truth(board.space.automatic_plan(Choice("gpu", "int8"))).latency_ms
        for goal in Goal(), Goal(minimize="gpu-time", max_latency_ms=1.5 * on_gpu_ms):
            lab = Lab(board, resolve_defaults(goal, board.space), seed=0, builds=_BUILDS)
            sampler = GuidedSampler(board.space, lab.goal, seed=0)
            store = lab.store(sampler)
            while not lab.is_spent:
                began = time.perf_counter()
                if sampler.reason_to_stop(store.study):
                    stopping.append(time.perf_counter() - began)
                    break
                trial = store.ask()
                proposing.append(time.perf_counter() - began)
                lab.finish(store, trial)
    print(
        f"| {len(board.space.groups):,} | {len(proposing)} | {statistics.median(proposing):.2f} "
        f"| {max(proposing):.2f} | {max(stopping, default=float('nan')):.1f} "
        f"| {peak_mb():.0f} |"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        _time(int(sys.argv[1]))
    else:
        main()
