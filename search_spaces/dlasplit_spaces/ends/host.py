"""Running a cut model's ends on the host, around an engine that runs elsewhere."""

import statistics
import timeit
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from dlasplit_spaces.accuracy.host import host_errors, open_session, widened
from dlasplit_spaces.graph.records import Graph, Tensor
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


def time_ends(ends: Sequence[Path], graph: Graph, batch: Arrays) -> float:
    """Return the median time of ends on this machine, in ms, as a bundle's loader runs them.

    `graph` is that of the whole model, and `batch` holds any of its inputs. All else that the ends
    read is made up, so an NMS may take more time or less.
    """
    values, total_s = dict(batch), 0.0
    for path in ends:
        with host_errors():
            session = open_session(path, is_optimized=True)
        lacking = {value.name for value in session.get_inputs()} - values.keys()
        values |= {name: _made_up(graph.tensors[name]) for name in lacking}
        total_s += statistics.median(
            timeit.repeat(partial(_with_outputs, session, values), repeat=_TIMED_RUNS, number=1)
        )
        values = dict(_with_outputs(session, values))
    return 1000 * total_s


def _made_up(tensor: Tensor) -> NDArray[Any]:
    """Return noise for floats, and ones for integers, which may be divisors."""
    shape = tensor.shape or ()
    array = np.random.default_rng(0).random(shape) if tensor.is_float else np.ones(shape)
    return np.asarray(array, tensor.dtype)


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
