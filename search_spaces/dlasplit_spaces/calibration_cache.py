"""TensorRT's calibration cache: a header, then each tensor's scale as the hex of a float32."""

import math
import re
import struct
from collections.abc import Mapping
from pathlib import Path

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.text import first_few, read_text

_HEADER = re.compile(r"TRT-\d+-\w+", re.IGNORECASE)
_ENTRY = re.compile(r"(.+?)\s*:\s*(?:0x)?([0-9a-f]{1,8})", re.IGNORECASE)


def resembles_cache(path: Path) -> bool:
    """Return whether a file's name or first lines mark it as a cache, even a damaged one."""
    if path.suffix.lower() == ".cache":
        return True
    try:
        lines = read_text(path).strip().split("\n", 2)[:2]
    except InputError:  # whoever reads it next says why it cannot be read
        return False
    is_entry = re.search(r":\s*(?:0x)?[0-9a-f]{8}\s*$", lines[-1], re.IGNORECASE)
    return bool(_HEADER.fullmatch(lines[0].strip()) or is_entry)


def read_cache(path: Path) -> dict[str, float]:
    """Return a cache's scales, without the zeros that calibrators write for unseen tensors."""
    numbered = enumerate((line.strip() for line in read_text(path).split("\n")), start=1)
    lines = [(number, line) for number, line in numbered if line]
    if not lines or not _HEADER.fullmatch(lines[0][1]):
        raise InputError(
            f"{path} is not a TensorRT calibration cache, whose first line is like "
            "TRT-8502-EntropyCalibration2. Give --calib one, or images or .npy files, a folder of "
            "them, or a text file of their paths."
        )
    scales = {}
    for number, line in lines[1:]:
        entry = _ENTRY.fullmatch(line)
        scale = struct.unpack(">f", int(entry[2], 16).to_bytes(4, "big"))[0] if entry else math.nan
        # A value that was cut short reads as a scale of 1e-29 or less.
        if not entry or not (scale == 0 or 1e-28 < scale < math.inf):
            raise InputError(
                f"{path}, line {number}: {line[:80]!r} is not a tensor's name, a colon and a "
                "scale in eight hex digits. Copy the cache again, or calibrate again."
            )
        if scale:
            scales[entry[1]] = scale
    return scales


def scales_for(graph: Graph, scales: Mapping[str, float], source: Path) -> dict[str, float]:
    """Return the scales of this graph's tensors. Raises `InputError` for another model's cache."""
    inner = [name for name in graph.producer if graph.tensors[name].is_float]
    missing = [name for name in inner if name not in scales]
    unknown = [name for name in scales if name not in graph.tensors and "Unnamed" not in name]
    if len(missing) == len(inner) or min(len(missing), len(unknown)) > len(inner) / 2:
        raise InputError(
            f"{source} was not made for this model: it has no scale for {first_few(missing)}. "
            "Calibrate this very ONNX file, since tensor names change from export to export."
        )
    return {name: scale for name, scale in scales.items() if name in graph.tensors}


def format_cache(scales: Mapping[str, float], tensorrt: str) -> str:
    """Return the text of a cache that this TensorRT version, such as `10.3.0`, accepts."""
    major, minor, patch = [*map(int, re.findall(r"\d+", tensorrt)), 0, 0, 0][:3]
    version = major * (10_000 if major >= 10 else 1_000) + minor * 100 + patch
    entries = (f"{name}: {struct.pack('>f', scale).hex()}\n" for name, scale in scales.items())
    return f"TRT-{version}-EntropyCalibration2\n" + "".join(entries)
