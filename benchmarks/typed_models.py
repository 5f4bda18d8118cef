"""The time that a typed model takes to write, and its Q/DQ nodes beside Model Optimizer's.

    python -m benchmarks.typed_models MODEL...

For the comparison, put NAME-gpu.onnx and NAME-dla.onnx beside each NAME.onnx. They are what
`python -m modelopt.onnx.quantization --quantize_mode int8` writes without and with `--target_dla`.
"""

import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import onnx

from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.plan import CHOICES, Choice, Device, Plan
from dlasplit_workers.board import Workload
from dlasplit_workers.trt.build_input import typed_input

_PLANS = 10

Read = tuple[str, str, int]
"""A node's name and operator, with the index of an input that comes through Q/DQ."""


def quantized_reads(path: Path) -> set[Read]:
    nodes = onnx.load(path, load_external_data=False).graph.node
    rounded = set[str]()
    for node in nodes:
        if node.op_type == "DequantizeLinear" or (
            node.op_type == "Cast" and node.input[0] in rounded
        ):
            rounded.add(node.output[0])
    return {
        (node.name, node.op_type, index)
        for node in nodes
        for index, name in enumerate(node.input)
        if name in rounded and node.op_type not in ("Cast", "QuantizeLinear")
    }


def seconds_for_a_plan(workload: Workload, seed: int, folder: Path) -> float:
    """Return the time to write a random plan's model and its weights, from the file on."""
    rng = random.Random(seed)
    plan = Plan({name: rng.choice(CHOICES) for name in workload.graph.named})
    start = time.perf_counter()
    typed_input(workload, plan, folder)
    return time.perf_counter() - start


def compared(workload: Workload, device: Device, theirs: Path, folder: Path) -> str:
    """Compare the quantized inputs of a device's INT8 baseline with those in another's file."""
    if not theirs.exists():
        return ""
    plan = Plan(dict.fromkeys(workload.graph.named, Choice(device, "int8")), automatic=True)
    own, other = map(quantized_reads, (typed_input(workload, plan, folder).model, theirs))
    parts = {"in both": str(len(own & other))}
    parts |= {"only ours": _by_operator(own - other), "only theirs": _by_operator(other - own)}
    return "; ".join(f"{found} {where}" for where, found in parts.items() if found)


def _by_operator(reads: Iterable[Read]) -> str:
    return ", ".join(f"{n} of {op}" for op, n in Counter(op for _, op, _ in reads).items())


def main(models: list[Path]) -> None:
    print("| Model | Median, s | Slowest, s | Quantized inputs, GPU | Quantized inputs, DLA |")
    print("|---" * 5 + "|")
    for source in models:
        with tempfile.TemporaryDirectory() as name:
            graph = prepare(source, model := (folder := Path(name)) / "model.onnx")
            workload = Workload(graph=graph, model=model, model_sha256="", timing_only=True)
            times = [seconds_for_a_plan(workload, seed, folder) for seed in range(_PLANS)]
            cells = [source.stem, f"{statistics.median(times):.2f}", f"{max(times):.2f}"]
            for device in ("gpu", "dla"):
                theirs = source.with_stem(f"{source.stem}-{device}")
                cells.append(compared(workload, device, theirs, folder))
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main([Path(word) for word in sys.argv[1:]])
