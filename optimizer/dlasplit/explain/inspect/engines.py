"""Loading and timing an engine file with a board's TensorRT."""

import logging
from contextlib import closing
from pathlib import Path

from dlasplit_spaces.errors import RunError
from dlasplit_workers.parsers.exports import LayerList, read_exports
from dlasplit_workers.parsers.trtexec import Profile, Trace
from dlasplit_workers.specs import make_machine
from dlasplit_workers.trt.inspect_engine import load_and_time

_log = logging.getLogger(__name__)


def measure_engine_file(path: Path, board: str) -> tuple[Trace, LayerList | None, Profile | None]:
    """Load and time an engine. Return its facts and latency, its layers and its profile."""
    _log.debug("Timing %s", path.name)
    try:
        with closing(make_machine(board)) as machine:
            identity, run = load_and_time(machine, path)
    except RunError as error:
        raise RunError(
            f"{path} is an engine, which only the kind of board that built it can open. "
            f"Name one with --board, or give its build log. {error}"
        ) from error
    facts = {"tensorrt": identity.tensorrt, "device": identity.module}
    trace = Trace(facts=facts | {"power_mode": identity.power_mode})
    lists = (export for export in read_exports(run["layers"]) if isinstance(export, LayerList))
    layers = next((export for export in lists if export.layers), None)
    if not run["timing"]:
        _log.warning("%s was not timed: its inputs have open shapes.", path)
        return trace, layers, None
    trace.figures["latency_ms"] = run["timing"]["median_ms"]
    rows = [(name, ms) for name, ms in run["profile"]]
    return trace, layers, Profile(rows, is_whole=True) if rows else None
