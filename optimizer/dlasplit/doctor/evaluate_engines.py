"""Evaluating the engines that `doctor --deep` built, through the parsers that a search uses."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dlasplit.doctor.recording import EngineRecord, MachineRecord, TaskRecord
from dlasplit.doctor.records import PLEASE_REPORT, Finding
from dlasplit_spaces.layouts import layout_of
from dlasplit_spaces.plan import has_dla
from dlasplit_spaces.text import count, first_few
from dlasplit_workers.board import Row
from dlasplit_workers.parsers.engine import read_engine
from dlasplit_workers.parsers.log import read_log
from dlasplit_workers.parsers.placement import Placement, with_enforced_types
from dlasplit_workers.parsers.profile import is_usable

# Rounding costs these models about 0.001 and 0.02. A wrong layout or scale costs about 1.
_MOST_DRIFT_FP16, _MOST_DRIFT_INT8 = 0.02, 0.15
_LEAST_PROFILED_SHARE = 0.5
_AVOID_FORMAT = "Leave this format out of `io_formats` in the space file."


def evaluate_engine(engine: EngineRecord, machine: MachineRecord) -> Iterator[Finding]:
    """Yield the findings on one engine. There are none if time ran out before it was run."""
    if engine.build.error or engine.run.error:
        yield _failure(engine)
    elif engine.purpose == "loadable" and engine.build.reply:
        meaning = "`export --for cudla` can build one. Whether cuDLA runs it is unchecked."
        yield Finding(engine.name, "ok", "TensorRT built it", meaning=meaning)
    if not (engine.build.reply and engine.run.reply):
        return
    log, reply = read_log(engine.build.log + engine.run.log), engine.run.reply
    times = [(name, ms) for name, ms in reply.get("profile", ())]
    wiring, placement, rows = read_engine(
        engine.graph,
        engine.plan.layers,
        engine.build.reply["owners"],
        log,
        reply["layers"],
        times,
        engine.origins,
    )
    if engine.typed_choices:
        placement = with_enforced_types(placement, engine.typed_choices)
    if engine.purpose == "format":
        yield _format(engine, reply["tensors"], placement, machine)
    elif not wiring.layers:
        found = "neither the inspector nor the log lists the engine's layers in a known form"
        meaning = "A search stops at its first engine, since it cannot tell where the layers ran."
        yield Finding(engine.name, "fault", found, PLEASE_REPORT, meaning)
    elif engine.purpose == "dla-only":
        yield _dla_only(engine, wiring.gpu_layers)
        yield _outputs(engine)
    elif engine.purpose == "fallback":
        yield _fallback(engine, placement, log.moved)
    elif engine.purpose == "limit":
        yield _limit(engine, placement, machine)
    else:
        yield _placement(engine, placement, log.moved)
        yield _outputs(engine)
        unlisted = {name for name, _ in times} - {layer.name for layer in wiring.layers}
        yield _profile(engine, rows, times, sorted(unlisted), reply["timing"]["median_ms"])


def is_accurate(step: TaskRecord, engine: EngineRecord) -> bool:
    """Whether a run's outputs are as near ONNX Runtime's as the engine's precision allows."""
    has_int8 = any(choice.precision == "int8" for choice in engine.plan.layers.values())
    most = _MOST_DRIFT_INT8 if has_int8 else _MOST_DRIFT_FP16
    return step.drift is not None and step.drift <= most


def _failure(engine: EngineRecord) -> Finding:
    """Return the finding on a failed build or run, which is a fault only for an ordinary plan."""
    stage = "build" if engine.build.error else "run"
    found = f"the {stage} failed: {engine.build.error or engine.run.error}"
    if engine.purpose == "format":
        meaning = "A search that tries this format loses those trials. Others are not affected."
        return Finding(engine.name, "warning", found, _AVOID_FORMAT, meaning)
    if engine.purpose in ("dla-only", "loadable"):
        needs = "--dla-only" if engine.purpose == "dla-only" else "`export --for cudla`"
        meaning = f"{needs} is likely to fail too. Other searches are not affected."
        return Finding(engine.name, "warning", found, PLEASE_REPORT, meaning)
    if engine.purpose == "limit":
        meaning = "Plans with many DLA subgraphs may fail, and so may TensorRT's own fallback."
        return Finding(engine.name, "warning", found, PLEASE_REPORT, meaning)
    meaning = "A search's trials with these devices and precisions are likely to fail too."
    return Finding(engine.name, "fault", found, PLEASE_REPORT, meaning)


def _misplaced(engine: EngineRecord, placement: Placement) -> list[str]:
    return [
        f"{node} is on {placement.choices[node]}, not {asked}"
        for node, asked in engine.plan.layers.items()
        if placement.choices[node] != asked
    ]


def _placement(engine: EngineRecord, placement: Placement, moved: Sequence[str]) -> Finding:
    """Return the finding on whether each node ran on the requested device and in its precision."""
    asked = engine.plan.layers
    if misplaced := _misplaced(engine, placement):
        found = first_few(misplaced)
        if moved:
            found += f"; the log says that {count(len(moved), 'layer')} fell back"
        if any(placement.choices[node].device != asked[node].device for node in asked):
            meaning = (
                "Either TensorRT overrules a simple plan or dlasplit misreads it, so the DLA share "
                "that a search reports cannot be trusted."
            )
            return Finding(engine.name, "fault", found, PLEASE_REPORT, meaning)
        meaning = (
            "A search still times each engine and checks its outputs, but it cannot choose every "
            "layer's precision, or reports the wrong one."
        )
        return Finding(engine.name, "warning", found, PLEASE_REPORT, meaning)
    found = f"all {len(asked)} nodes read back as asked"
    if placement.subgraphs:
        found += f", in {count(len(placement.subgraphs), 'DLA subgraph')}"
    if placement.inferred:
        found += "; the log does not list the DLA's layers, so they are inferred"
        meaning = (
            "A search gets the devices that it asks for. It cannot see the precisions inside a "
            "DLA subgraph, and reports those that it asked for."
        )
        return Finding(engine.name, "ok", found, meaning=meaning)
    meaning = "A search gets the plan that it asks for, and can tell."
    return Finding(engine.name, "ok", found, meaning=meaning)


def _outputs(engine: EngineRecord) -> Finding:
    """Return the finding on whether the engine computes what ONNX Runtime does."""
    topic = f"{engine.name}: outputs"
    if engine.run.drift is None:
        meaning = "Whether such engines compute the right values is unchecked."
        return Finding(topic, "unknown", "there is nothing to compare them with", meaning=meaning)
    found = f"they differ from ONNX Runtime's by {engine.run.drift:.2%}"
    if is_accurate(engine.run, engine):
        return Finding(topic, "ok", found, meaning="Such engines compute what the model does.")
    meaning = (
        "Such engines compute wrong values. A search with samples measures that as drift, but one "
        "without samples would export them."
    )
    return Finding(topic, "fault", found, f"Give --calib samples. {PLEASE_REPORT}", meaning)


def _profile(
    engine: EngineRecord,
    rows: Sequence[Row],
    times: Sequence[tuple[str, float]],
    unlisted: Sequence[str],
    latency_ms: float,
) -> Finding:
    """Return the finding on whether the profile accounts for the engine's nodes and latency."""
    topic, total_ms = f"{engine.name}: profile", sum(row.ms for row in rows)
    kinds = [row.kind for row in rows]
    tally = ", ".join(f"{kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds))
    found = f"{count(len(rows), 'row')} ({tally or 'none'}) sum to {total_ms:.3f} ms"
    found += f", for a latency of {latency_ms:.3f} ms"
    if [row.ms for row in rows] != [ms for _, ms in times]:
        found += "; the DLA's time was moved back from the copies that wait for it"
    problems = []
    if not is_usable(rows, has_dla=has_dla(engine.plan.layers)):
        problems.append("a device has no time in any row")
    if total_ms < _LEAST_PROFILED_SHARE * latency_ms and has_dla(engine.plan.layers):
        problems.append("most of the latency is in no row")
    if unlisted:
        problems.append(f"the engine has no layer named {first_few(unlisted)}")
    timed = {node for row in rows for node in row.nodes}
    if missing := [node.name for node in engine.graph.nodes if node.name not in timed]:
        problems.append(f"no row holds {first_few(missing)}")
    if problems:
        meaning = (
            "Latencies stay right, but the guided sampler learns less from each trial and so needs "
            "more of them, and a report's timeline may mislead."
        )
        return Finding(topic, "warning", "; ".join([found, *problems]), PLEASE_REPORT, meaning)
    meaning = "The guided sampler can learn what each layer and each copy costs."
    return Finding(topic, "ok", found, meaning=meaning)


def _dla_only(engine: EngineRecord, gpu_layers: int) -> Finding:
    """Return the finding on whether a build without fallback left the GPU alone."""
    found = f"the engine has {count(gpu_layers, 'layer')} on the GPU"
    if gpu_layers:
        meaning = "A search with --dla-only finds no plan, since it counts these layers."
        return Finding(engine.name, "warning", found, PLEASE_REPORT, meaning)
    return Finding(engine.name, "ok", found, meaning="A search can use --dla-only.")


def _fallback(engine: EngineRecord, placement: Placement, moved: Sequence[str]) -> Finding:
    """Return the finding on TensorRT's own placement.

    Left to itself, TensorRT should put the convolutions on the DLA and warn of the other nodes.
    """
    on_gpu = [node for node, choice in placement.choices.items() if choice.device == "gpu"]
    found = (
        f"{count(len(placement.subgraphs), 'DLA subgraph')}; "
        f"on the GPU: {first_few(on_gpu) or 'none'}; "
        f"the log warns of {first_few(moved) or 'none'}"
    )
    if on_gpu != [node.name for node in engine.graph.nodes if node.op != "Conv"]:
        meaning = "The baselines that a search compares its plans with may be misreported."
        return Finding(engine.name, "warning", found, PLEASE_REPORT, meaning)
    if not set(on_gpu) <= set(moved):
        meaning = "A search's baselines are read rightly, but not why their layers fell back."
        return Finding(engine.name, "warning", found, PLEASE_REPORT, meaning)
    meaning = "A search's baselines are read rightly, with the layers that fell back."
    return Finding(engine.name, "ok", found, meaning=meaning)


def _limit(engine: EngineRecord, placement: Placement, machine: MachineRecord) -> Finding:
    """Return the finding on whether a DLA core takes as many subgraphs as the table says."""
    assert machine.dla
    asked = sum(choice.device == "dla" for choice in engine.plan.layers.values())
    kept, assumed = len(placement.subgraphs), machine.dla.max_subgraphs
    found = f"the DLA took {kept} of {asked} subgraphs, and the table's limit is {assumed}"
    if kept == min(asked, assumed):
        meaning = "A search can use every subgraph that a core takes, and asks for no more."
        return Finding(engine.name, "ok", found, meaning=meaning)
    if kept > assumed:
        meaning = f"A search leaves out plans with over {assumed} subgraphs, which are seldom fast."
    else:
        meaning = f"A search wastes trials on plans with over {kept} subgraphs, which fall back."
    return Finding(engine.name, "warning", found, PLEASE_REPORT, meaning)


def _format(
    engine: EngineRecord, tensors: Mapping[str, Any], placement: Placement, machine: MachineRecord
) -> Finding:
    """Return the finding on whether an I/O format is packed rightly and has its documented size."""
    parts, problems = [], []
    for port in engine.plan.options.io:
        reported, shape = tensors[port.tensor], engine.graph.tensors[port.tensor].shape or ()
        side = "input" if port.tensor in engine.graph.inputs else "output"
        parts.append(f"{side} {reported['format']} with strides {tuple(reported['strides'])}")
        if reported["bytes"] < (documented := layout_of(port, shape, machine.chip).bytes):
            problems.append(
                f"the {side} has {reported['bytes']} bytes where NVIDIA gives {documented}"
            )
    if any(
        placement.choices[node].device != asked.device for node, asked in engine.plan.layers.items()
    ):
        problems.append("the convolution left the DLA")
    found = "; ".join([", ".join(parts), *problems])
    if engine.run.drift is None:
        meaning = "The engine runs, but whether its values are packed rightly is unchecked."
        return Finding(engine.name, "unknown", found, meaning=meaning)
    found = f"outputs differ by {engine.run.drift:.2%}; {found}"
    fix = f"{_AVOID_FORMAT} {PLEASE_REPORT}"
    if not is_accurate(engine.run, engine):
        meaning = (
            "dlasplit and its bundles pack this format wrongly. A search that tries it gets wrong "
            "outputs, and notices only if it has samples."
        )
        return Finding(engine.name, "fault", found, fix, meaning)
    if problems:
        meaning = "The values are right here, but may not be for other shapes or on the DLA itself."
        return Finding(engine.name, "warning", found, fix, meaning)
    return Finding(engine.name, "ok", found, meaning="A search and its bundle can use this format.")
