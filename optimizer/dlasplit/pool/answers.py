"""Checking a board's answers before they are stored. A board may be a user's own.

An answer of the wrong form is the board's fault, and raises. A latency that cannot be true makes
the plan a failure. Any other figure that cannot be true is left out, with a warning.
"""

import logging
import math
from dataclasses import replace
from typing import TypeVar

from pydantic import ValidationError

from dlasplit.study.plausibility import Range, describe_load, impossible_choices, plausible
from dlasplit.study.serialization import dump, load
from dlasplit_spaces.errors import DlasplitError, InputError, RunError
from dlasplit_spaces.graph.partition import dla_subgraphs
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.text import first_few
from dlasplit_workers.board import (
    Failure,
    Job,
    JointRun,
    Measurement,
    Outcome,
    Probe,
    Timing,
    Workload,
)

_log = logging.getLogger(__name__)

_Record = TypeVar("_Record")

_LONGEST_MESSAGE = 4000
_NO_LIMIT_ON_SUBGRAPHS = 10**6


def checked_outcome(outcome: object, job: Job) -> Outcome:
    """Check a board's answer to `job`, and return the part of it that may be stored."""
    graph = job.workload.graph
    if isinstance(outcome, Failure):
        failure = well_formed(outcome, Failure)
        nodes = tuple(name for name in failure.nodes if name in graph.named)
        return Failure(failure.kind, failure.message[:_LONGEST_MESSAGE], nodes)
    measurement = well_formed(outcome, Measurement)
    left_out: list[str] = []
    if job.engine:  # only the timing of such a job is read
        measurement = replace(measurement, placement={}, subgraphs=(), profile=())
    else:
        measurement = _matched_to_graph(measurement, graph, left_out)
    checked = plausible(measurement, left_out)
    if isinstance(checked, Failure):
        return checked
    reported = measurement.under_load if job.load else None
    if reported and (not checked.under_load or reported.latency_p99_ms < reported.latency_ms):
        message = f"The board reported {describe_load(reported)}, which cannot be true."
        return Failure("run-failed", message)
    if job.deployment and not _is_plausible_run(checked.joint_run, len(job.deployment)):
        message = "The board's joint run lacks an engine, or has a figure that cannot be true."
        return Failure("run-failed", message)
    checked = replace(checked, timing=_with_percentiles_in_order(checked.timing, left_out))
    if left_out:
        _log.warning(
            "Leaving out what cannot be true in a board's answer: %s.", "; ".join(left_out)
        )
    return checked


def checked_probe(answer: object, workload: Workload) -> Probe:
    """Check a board's probe. A board with no DLA core is taken to refuse every node."""
    probe, nodes = well_formed(answer, Probe), workload.graph.named
    probe = replace(probe, max_subgraphs=min(probe.max_subgraphs, _NO_LIMIT_ON_SUBGRAPHS))
    least_subgraphs = 1 if probe.dla_cores else 0
    for name, value, allowed in (
        ("dla_cores", probe.dla_cores, Range(0, 64)),
        ("max_subgraphs", probe.max_subgraphs, Range(least_subgraphs, _NO_LIMIT_ON_SUBGRAPHS)),
        ("offers.most_dla_sram_kib", probe.offers.most_dla_sram_kib, Range(0, 2**20)),
    ):
        if value not in allowed:
            raise RunError(
                f"Its Probe has a wrong {name}: {value} is not from {allowed.least} "
                f"to {allowed.most}."
            )
    if not probe.precisions:
        raise RunError("Its Probe has no precisions. List those that it can build.")
    if 0 < probe.dla_cores <= workload.dla_core:
        raise InputError(
            f"{probe.identity} has no DLA core {workload.dla_core}. "
            f"Give --dla-core {' or '.join(map(str, range(probe.dla_cores)))}."
        )
    if not probe.dla_cores:
        return replace(probe, refusals=dict.fromkeys(nodes, "the board has no DLA"))
    # A board with a fixed list may name nodes of the user's model that a rewritten variant lacks.
    return replace(probe, refusals={n: why for n, why in probe.refusals.items() if n in nodes})


def describe_error(error: BaseException) -> str:
    """Return an error as a sentence about the board that raised it."""
    return str(error) if isinstance(error, DlasplitError) else f"It raised {error!r}."


def well_formed(answer: object, kind: type[_Record]) -> _Record:
    """Check an answer's class and fields, and return it after a round trip through JSON."""
    if not isinstance(answer, kind):
        raise RunError(f"It answered with {type(answer).__name__}, not {kind.__name__}.")
    try:
        return load(kind, dump(answer))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise RunError(f"Its {kind.__name__} has a wrong {where}: {problem['msg']}.") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise RunError(f"Its {kind.__name__} holds what cannot be stored: {error}.") from error


def _is_plausible_run(run: JointRun | None, n_engines: int) -> bool:
    if not run or len(run.engines) != n_engines:
        return False
    figures = [watts for watts in (run.watts, run.idle_watts) if watts is not None]
    for engine in run.engines:
        figures += [engine.fps, engine.latency_ms, engine.latency_p99_ms]
    times = [ms for engine in run.engines for frame in engine.frames for ms in frame]
    return all(0 < figure < math.inf for figure in figures) and all(map(math.isfinite, times))


def _matched_to_graph(measurement: Measurement, graph: Graph, left_out: list[str]) -> Measurement:
    """Check that every node has a possible choice, and leave out names that the graph lacks."""
    if missing := [name for name in graph.named if name not in measurement.placement]:
        raise RunError(f"Its placement leaves out {first_few(missing)}.")
    if impossible := impossible_choices(measurement):
        raise RunError(f"Its placement has {impossible}")
    named = [*measurement.placement, *(name for row in measurement.profile for name in row.nodes)]
    if unknown := [name for name in dict.fromkeys(named) if name not in graph.named]:
        left_out.append(f"{first_few(unknown)}, which the model does not have")
    placement = {
        name: choice for name, choice in measurement.placement.items() if name in graph.named
    }
    profile = tuple(
        replace(
            row,
            nodes=tuple(name for name in row.nodes if name in graph.named),
            tensor=row.tensor if row.tensor in graph.tensors else None,
        )
        for row in measurement.profile
    )
    on_dla = {name for name, choice in placement.items() if choice.device == "dla"}
    subgraphs = measurement.subgraphs
    members = [name for names in subgraphs for name in names]
    if len(members) != len(on_dla.intersection(members)):
        left_out.append("the subgraphs, which repeat a node or hold one that is not on the DLA")
        subgraphs = ()
    subgraphs = subgraphs or dla_subgraphs(graph, on_dla)
    return replace(measurement, placement=placement, profile=profile, subgraphs=subgraphs)


def _with_percentiles_in_order(timing: Timing, left_out: list[str]) -> Timing:
    if timing.p90_ms is not None and timing.p90_ms < timing.median_ms:
        left_out.append(f"p90_ms={timing.p90_ms}, which is below the median")
        timing = replace(timing, p90_ms=None)
    if timing.p99_ms is not None and timing.p99_ms < (timing.p90_ms or timing.median_ms):
        left_out.append(f"p99_ms={timing.p99_ms}, which is below a lower percentile")
        timing = replace(timing, p99_ms=None)
    return timing
