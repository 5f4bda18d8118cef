"""Asking TensorRT's parser about a model before any engine is built."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dlasplit_spaces.errors import InputError, RunError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Choice, Plan, Precision
from dlasplit_workers.board import LOG_FILE, Workload
from dlasplit_workers.machine.protocol import ChildTask, Machine
from dlasplit_workers.trt.build_input import build_input
from dlasplit_workers.trt.environment import START_TIMEOUT_S, Environment
from dlasplit_workers.trt.failures import describe_ending, raise_unless_caused_by_plan

_log = logging.getLogger(__name__)


class DlaAnswers(NamedTuple):
    """What TensorRT says that the DLA takes of a model. The fields are those of a `Probe`."""

    refusals: Mapping[str, str]
    """The nodes that it refuses, each with TensorRT's reason if it gives one."""

    refused_precisions: Mapping[str, Precision]

    adjust_for_dla: tuple[bool, ...] = ()
    """The settings of that option, with the one under which the DLA takes more nodes first."""


def probe_model(machine: Machine, environment: Environment, workload: Workload) -> DlaAnswers:
    """Ask the DLA about every node: once or, under strong typing, for each precision.

    Raises `InputError` if TensorRT cannot parse the model, or parses it to other shapes.
    """

    def refused(precision: Precision, *, is_adjusted: bool = False) -> dict[str, str]:
        return _refusals(machine, environment, workload, precision, is_adjusted)

    plain = refused("fp16")
    if environment.typing == "weak" or not environment.dla_cores:
        return DlaAnswers(plain, {})
    try:
        adjusted = refused("fp16", is_adjusted=True)
    except InputError:  # only the adjusted model fails to parse
        adjusted = None
    answers = {False: plain} if adjusted is None else {False: plain, True: adjusted}
    settings = tuple(sorted(answers, key=lambda setting: len(answers[setting])))
    in_fp16, in_int8 = answers[settings[0]], refused("int8", is_adjusted=settings[0])
    if all(node.name in in_int8 for node in workload.graph.nodes if node.macs):
        # Then it minds that the weights come from Q/DQ layers, which only the builder folds away.
        _log.info(
            "The DLA refuses every convolution in INT8 before a build, so builds will decide."
        )
        in_int8 = in_fp16
    by_precision: dict[str, Precision] = dict.fromkeys(in_fp16.keys() - in_int8.keys(), "fp16")
    by_precision |= dict.fromkeys(in_int8.keys() - in_fp16.keys(), "int8")
    always = {name: reason for name, reason in in_fp16.items() if name in in_int8}
    return DlaAnswers(always, by_precision, () if adjusted is None else settings)


def _refusals(
    machine: Machine,
    environment: Environment,
    workload: Workload,
    precision: Precision,
    is_adjusted: bool,
) -> dict[str, str]:
    """Parse the model with every node asked for the DLA, and return the nodes that it refuses."""
    plan = Plan(dict.fromkeys(workload.graph.named, Choice("dla", precision)))
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
        # No answer depends on a scale, so placeholders may fill any gaps.
        given = build_input(
            replace(workload, timing_only=True), plan, environment.typing, Path(folder)
        )
        request = {
            **given.files,
            "nodes": given.nodes,
            "dla_core": workload.dla_core,
            "adjust_for_dla": is_adjusted,
            "plugins": workload.plugins,
        }
        log = Path(folder, LOG_FILE)
        result = machine.run(ChildTask(environment.python, "probe", request, log, START_TIMEOUT_S))
        raise_unless_caused_by_plan(result)
        if result.reply is None or "error" in result.reply:
            cause = result.reply["error"] if result.reply else describe_ending(result, log)
            raise RunError(
                f"TensorRT failed while reading the model: {cause} "
                "See whether `trtexec --onnx=MODEL` can read it."
            )
    if not is_adjusted:  # adjusting changes the shapes of inner tensors
        check_shapes(workload.graph, result.reply["shapes"], environment.tensorrt)
    origins = given.origins
    return {
        origins.nodes.get(name, name): reason
        for name, reason in result.reply["refusals"].items()
        if name not in origins.conversions
    }


def check_shapes(graph: Graph, parsed: Mapping[str, Sequence[int] | None], tensorrt: str) -> None:
    """Stop at the first node whose output has another shape in the parsed network than in ONNX.

    A parser that ignores an input or an attribute says nothing, and where the wrong shape still
    broadcasts it goes on to build an engine with wrong outputs.
    """
    for node in graph.nodes:
        for tensor in filter(parsed.__contains__, node.outputs):
            wanted, found = graph.tensors[tensor].shape, parsed[tensor]
            if wanted is not None and not _fits(found, wanted):
                shape = "no valid shape" if found is None else f"the shape {tuple(found)}"
                raise InputError(
                    f"TensorRT {tensorrt} misreads node {node.name!r} ({node.op}): it gives "
                    f"{tensor!r} {shape}, where the model has {wanted}. Its engine would compute "
                    "something else. Export that layer in another way, or with an older opset."
                )


def _fits(found: Sequence[int] | None, wanted: Sequence[int]) -> bool:
    """Return whether two shapes agree. A size of -1 is one that TensorRT leaves to run time."""
    if found is None or len(found) != len(wanted):
        return False
    return all(size in (-1, expected) for size, expected in zip(found, wanted, strict=True))
