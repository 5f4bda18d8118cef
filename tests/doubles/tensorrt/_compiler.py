"""From placed layers to an engine's: fusion, subgraphs, reformats, and the log of them."""

from collections import namedtuple

from . import _api, _computing
from ._callbacks import say

Seat = namedtuple("Seat", "layer device precision")

_FORMATS = {
    "FLOAT": "Row major linear FP32",
    "HALF": "Channel major FP16 format where channel % 8 == 0",
    "INT8": "Thirty-two wide channel vectorized row major Int8 format",
}
_WORDS = {text: precision.title() for precision, text in _FORMATS.items()}
_LAYER_MS = {"GPU": {"FLOAT": 0.8, "HALF": 0.4, "INT8": 0.2}, "DLA": {"HALF": 1.6, "INT8": 0.3}}
_REFORMAT_MS = 0.1


def compile_layers(network, seats, logger):
    """The inspector's entries, each with a made-up time under `ms`."""
    runs = _fuse(seats)
    types = {tensor.name: _end_type(tensor) for tensor in network._inputs}
    exits = {tensor.name: _end_type(tensor) for tensor in network._outputs}
    entries = []
    for run in runs:
        name, inputs, outputs, after = _name(run), [], [], []
        written = {seat.layer._outputs[0].name: seat.precision for seat in run}
        read = {t.name: s.precision for s in run for t in s.layer._inputs if not t._constant}
        converters = {t.name: names for s in run for t, names in s.layer._converters.items()}
        wanted = {
            t.name for other in runs if other is not run for s in other for t in s.layer._inputs
        }
        for tensor, precision in read.items():
            if tensor not in written:
                port = (tensor, types[tensor])
                if port[1] != precision:
                    what = f"Input Tensor {len(inputs)} to {name}"
                    entries.append(_reformat(what, port, (f"Reformatted {what}", precision)))
                    port = (f"Reformatted {what}", precision)
                    if names := converters.get(tensor):
                        entries[-1]["Name"] = " + ".join(names)
                inputs.append(port)
        for tensor, precision in written.items():
            if tensor in wanted or tensor in exits:
                port = (tensor, precision)
                if tensor in exits and precision != exits[tensor]:
                    what = f"Output Tensor {len(outputs)} to {name}"
                    port = (f"Reformatted {what}", precision)
                    after.append(_reformat(what, port, (tensor, exits[tensor])))
                types[tensor] = exits.get(tensor, precision)
                outputs.append(port)
        kinds = {"SHUFFLE": "NoOp", "CONVOLUTION": "CaskConvolution", "SLICE": "Reformat"}
        kind = "DLA" if run[0].device == "DLA" else kinds.get(run[0].layer._kind, "PointWiseV2")
        heavy = [seat for seat in run if seat.layer._kind == "CONVOLUTION"] or run[:1]
        ms = sum(_LAYER_MS[seat.device][seat.precision] for seat in heavy) * (kind != "NoOp")
        entries += [_entry(name, kind, inputs, outputs, ms), *after]
    _log(runs, entries, logger)
    for port in (port for entry in entries for port in entry["Inputs"] + entry["Outputs"]):
        if _api.IS_STRONG:
            port.update(Format="Channel major format", Datatype=_WORDS[port.pop("Format/Datatype")])
    if _computing.IS_ON:
        entries[0]["source"] = _computing.source_of(network)
    return entries


def _end_type(tensor):
    return tensor.dtype.name if tensor.dtype.name in _FORMATS else "FLOAT"


def _fuse(seats):
    runs = []
    for seat in seats:
        last = runs[-1][-1] if runs else None
        follows = (
            last
            and last[1:] == seat[1:]
            and last.layer._outputs[0] in seat.layer._inputs
            and seat.layer._kind in ("ACTIVATION", "ELEMENTWISE")
        )
        if follows or (last and last.device == seat.device == "DLA"):
            runs[-1].append(seat)
        else:
            runs.append([seat])
    return runs


def _name(run):
    names = [seat.layer.name for seat in run]
    if run[0].device == "GPU":
        return " + ".join(names)
    return "{ForeignNode[" + "...".join(dict.fromkeys((names[0], names[-1]))) + "]}"


def _reformat(what, source, target):
    return _entry(f"Reformatting CopyNode for {what}", "Reformat", [source], [target], _REFORMAT_MS)


def _entry(name, kind, inputs, outputs, ms):
    inputs, outputs = (
        [{"Name": tensor, "Format/Datatype": _FORMATS[precision]} for tensor, precision in ports]
        for ports in (inputs, outputs)
    )
    return {"Name": name, "LayerType": kind, "Inputs": inputs, "Outputs": outputs, "ms": ms}


def _log(runs, entries, logger):
    on_dla = [run for run in runs if run[0].device == "DLA"]
    if on_dla:
        level = "VERBOSE" if _api.MAJOR >= 10 else "INFO"
        say(logger, level, "---------- Layers Running on DLA ----------")
        for run in on_dla:
            for name in [seat.layer.name for seat in run] if _api.MAJOR >= 10 else [_name(run)]:
                say(logger, level, f"[DlaLayer] {name}")
        say(logger, level, "---------- Layers Running on GPU ----------")
        for run in runs:
            if run[0].device == "GPU":
                say(logger, level, f"[GpuLayer] {run[0].layer._kind}: {_name(run)}")
    for run in [] if _api.FAULT == "no-blocks" else on_dla:
        lines = [f"{_name(run)}: DLA Network Layer Information:"]
        for layer, _, precision in run:
            lines.append(f"Layer({layer._kind}): {layer.name}, Precision: {precision.title()}, ")
        say(logger, "VERBOSE", "\n".join(lines))
    lines = ["Engine Layer Information:"]
    for entry in entries:
        inputs, outputs = (
            ", ".join(f"{t['Name']} ({_WORDS[t['Format/Datatype']]}[1])" for t in entry[side])
            for side in ("Inputs", "Outputs")
        )
        lines.append(
            f"Layer({entry['LayerType']}): {entry['Name']}, Tactic: 0x03, {inputs} -> {outputs}"
        )
    say(logger, "VERBOSE", "\n".join(lines))
