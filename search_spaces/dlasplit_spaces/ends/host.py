"""Running a cut model's ends on the host, around an engine that runs elsewhere."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from dlasplit_spaces.accuracy.host import host_errors, open_session, widened
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.samples.records import Arrays

_TIMED_RUNS = 11


class Ends:
    """The two ends of an engine with this graph. `wanted` names the tensors to give the caller.

    Those are the whole model's outputs, and may include tensors within the second end.
    """

    def __init__(
        self, before: Path | None, after: Path | None, engine: Graph, wanted: Sequence[str]
    ) -> None:
        self._engine, self._wanted = engine, wanted
        with host_errors():
            self._before, self._after = _session(before, ()), _session(after, wanted)

    def engine_inputs(self, batch: Arrays) -> Arrays:
        """Return what the engine gets for a batch of the whole model's inputs."""
        values = _with_outputs(self._before, batch)
        return {name: values[name] for name in self._engine.inputs}

    def outputs(self, batch: Arrays, of_engine: Arrays) -> Arrays:
        """Return the whole model's outputs for a batch, given the engine's."""
        values = _with_outputs(self._after, {**_with_outputs(self._before, batch), **of_engine})
        return {name: values[name] for name in self._wanted}


def time_ends(ends: Sequence[Path], graph: Graph) -> float:
    """Return the median time of ends on this machine, in ms, as a bundle's loader runs them.

    `graph` is that of the whole model. The inputs are noise, so an NMS may take longer or less.
    """
    rng, total_s = np.random.default_rng(0), 0.0
    for path in ends:
        with host_errors():
            session = open_session(path, is_optimized=True)
            tensors = {value.name: graph.tensors[value.name] for value in session.get_inputs()}
            batch = widened(
                {
                    name: rng.random(one.shape or ()).astype(one.dtype)
                    for name, one in tensors.items()
                }
            )
            seconds = []
            for _ in range(_TIMED_RUNS):
                start = time.perf_counter()
                session.run(None, batch)
                seconds.append(time.perf_counter() - start)
        total_s += statistics.median(seconds)
    return 1000 * total_s


def _session(path: Path | None, wanted: Sequence[str]) -> Any:
    """Open an end, with those of the `wanted` tensors that it writes as further outputs."""
    if not path:
        return None
    model = onnx.load(path)
    inner = {name for node in model.graph.node for name in node.output}
    inner -= {value.name for value in model.graph.output}
    model.graph.output.extend(helper.make_empty_tensor_value_info(n) for n in wanted if n in inner)
    return open_session(model.SerializeToString())


def _with_outputs(session: Any, values: Arrays) -> Arrays:
    if not session:
        return values
    given = widened({value.name: values[value.name] for value in session.get_inputs()})
    names = [value.name for value in session.get_outputs()]
    with host_errors():
        return {**values, **dict(zip(names, session.run(None, given), strict=True))}
