"""`compare` with `--server`, where each side is a path on this machine or else a study there."""

from pathlib import Path

from dlasplit.client.commands import RemoteStudy
from dlasplit.client.http import Client
from dlasplit.explain.compare.differences import compare_engines
from dlasplit.explain.compare.gate import held_to
from dlasplit.explain.compare.inputs import ComparedEngine, engine_at
from dlasplit.explain.records import Comparison


def compare_with_service(server: str, a: str, b: str, max_slowdown: float | None) -> Comparison:
    """Compare the best plans of two sides. A path has a slash, or is a file that exists."""

    def engine(side: str) -> ComparedEngine:
        if "/" in side or Path(side).is_file():
            return engine_at(Path(side).expanduser())
        best = RemoteStudy(Client(server), side).best_engine()
        return ComparedEngine(best.side, best.setup, best.tensorrt, best.rows)

    return held_to(compare_engines(engine(a), engine(b)), max_slowdown)
