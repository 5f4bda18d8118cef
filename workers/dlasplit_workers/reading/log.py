"""What a build log says about placement, whether trtexec wrote it or a Python logger."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from dlasplit_spaces.plan import Precision
from dlasplit_workers.reading.layers import EngineLayer, Port, precision_in

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PREFIX = re.compile(r"(?:\[[\d/:-]+\] )?(?:\[TRT\] )?\[([VIWEF])\] (?:\[TRT\] )?")
_GPU_LAYER = re.compile(r"\[GpuLayer\] (?:[A-Z_\d]+: )?(.+)")
_DLA_SUBGRAPH = re.compile(r"\[DlaLayer\] (.+)")
# TensorRT 8.5 says this of sound caches too, and goes on to use them.
_CACHE_COMPLAINT = re.compile(r"myelinCache\.h::deserialize|The timing cache will not be used")
_BLOCK = ": DLA Network Layer Information:"
_DLA_LAYER = re.compile(r"Layer\(\w+\): (.+), Precision: (\w+)")
_ENGINE_LAYER = re.compile(r"Layer\((\w+)\): (.+), Tactic: \w+, (.*)")
# `name (Half[1,3:8,224,224])`, and in older logs `name[Half(1,3,224,224)]`.
_PORT_TYPE = re.compile(r"(?: \(|\[)(\w+)[\[(][-\d:,]*(?:\]\)|\)\])(?:, |$)")
_MOVED = (
    re.compile(r"Layer '(.+)'(?: \(\w+\))?: Unsupported on DLA\. Switching this layer"),
    re.compile(r"Validation failed for DLA layer: (.+)\. Switching to GPU"),
    re.compile(r"DLA supports only \d+ subgraphs per DLA core\. Switching to GPU for layer (.+)"),
    re.compile(r"DLA only supports FP16 and Int8 precision type\. Switching (.+) device type"),
    re.compile(r"Default DLA is enabled but layer (.+) is not \w+ on DLA, falling back"),
    re.compile(r"Node: (.+) cannot run in INT8 mode .* will not run on DLA"),
)


@dataclass
class BuildLog:
    """All names are TensorRT's, and may stand for several fused layers."""

    dla_blocks: dict[str, dict[str, Precision | None]] = field(default_factory=dict)
    """The layers inside each DLA subgraph, with their precisions. Only verbose logs have them."""

    dla_layers: list[str] = field(default_factory=list)
    """The DLA's list: a name for each subgraph."""

    gpu_layers: list[str] = field(default_factory=list)
    """The GPU's list. TensorRT 10 prints it before it moves the subgraphs over the cap."""

    moved: list[str] = field(default_factory=list)
    """The layers that a warning sends from the DLA to the GPU."""

    engine: list[EngineLayer] = field(default_factory=list)
    """The finished engine's layers. Only verbose logs have them."""

    errors: list[str] = field(default_factory=list)


def read_log(lines: Iterable[str]) -> BuildLog:
    """Read one build's log. Lines that it does not know are passed over."""
    log = BuildLog()
    block: dict[str, Precision | None] | None = None
    for raw in lines:
        line = _COLOUR.sub("", raw).rstrip()
        prefix = _PREFIX.match(line)
        level, text = (prefix[1], line[prefix.end() :]) if prefix else ("", line)
        if text.endswith(_BLOCK):
            block = log.dla_blocks[text.removesuffix(_BLOCK)] = {}
        elif text == "Engine Layer Information:":
            block, log.engine = None, []
        elif block is not None and (match := _DLA_LAYER.match(text)):
            block[match[1]] = precision_in(match[2])
        elif match := _ENGINE_LAYER.match(text):
            inputs, _, outputs = match[3].partition(" -> ")
            log.engine.append(EngineLayer(match[2], match[1], _ports(inputs), _ports(outputs)))
        elif match := _GPU_LAYER.match(text):
            log.gpu_layers.append(match[1])
        elif match := _DLA_SUBGRAPH.match(text):
            log.dla_layers.append(match[1])
        elif level in ("E", "F") and not _CACHE_COMPLAINT.search(text):
            log.errors.append(text)
        elif level == "W":
            log.moved += (match[1] for pattern in _MOVED if (match := pattern.match(text)))
    return log


def with_dla_marked(layers: Sequence[EngineLayer], log: BuildLog) -> Sequence[EngineLayer]:
    """Take the log's word on the DLA's subgraphs where no layer's type names the DLA."""
    if any(layer.on_dla for layer in layers):
        return layers
    listed = {*log.dla_blocks, *log.dla_layers}
    return [replace(layer, kind="DLA") if layer.name in listed else layer for layer in layers]


def _ports(text: str) -> tuple[Port, ...]:
    pieces = _PORT_TYPE.split(text)
    return tuple(map(Port, pieces[::2], map(precision_in, pieces[1::2])))
