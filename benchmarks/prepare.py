"""How long preparing a model takes, and how much memory: `python -m benchmarks.prepare`.

Each model is prepared in a fresh process: reading, folding, writing, the DLA's rules and the search
space. The imports are timed apart, since they would flatter the growth with size. Each time is the
least of three runs.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.memory import peak_mb

_CASES = (("1,000 nodes", 1_000, 32), ("10,000 nodes", 10_000, 32), ("heavy weights", 1_000, 192))


def main() -> None:
    print("| Model | File, MB | Imports, s | Preparing, s | Peak memory, MB | 300 MB + 3 x file |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source.onnx")
        for title, nodes, channels in _CASES:
            _write_model(source, nodes, channels)
            command = [sys.executable, "-m", __spec__.name, str(source)]
            runs = [json.loads(subprocess.check_output(command)) for _ in range(3)]
            imports_s, work_s, peaks_mb = zip(*runs, strict=True)
            size_mb = source.stat().st_size / 1e6
            print(
                f"| {title} | {size_mb:.0f} | {min(imports_s):.2f} | {min(work_s):.2f} "
                f"| {max(peaks_mb):.0f} | {300 + 3 * size_mb:.0f} |"
            )


def _write_model(path: Path, nodes: int, channels: int) -> None:
    """Write residual blocks of ten nodes, of which three are shape arithmetic that folds away."""
    from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder

    net = OnnxBuilder()
    x = net.input("images", 1, channels, 32, 32)
    for block in range(nodes // 10):
        net.scope = f"/block{block}"
        y = net.conv(net.silu(net.conv(x, channels, 3)), channels, 3)
        shape = net.op("Mul", net.op("Identity", net.op("Shape", y)), net.constant([1, 1, 1, 1]))
        x = net.op("Relu", net.op("Add", net.op("Reshape", y, shape), x))
    path.write_bytes(net.model(x).SerializeToString())


def _prepare(source: Path) -> None:
    """Prepare a model, and print the seconds for imports and for the work, and the peak MB."""
    began = time.perf_counter()
    from dlasplit_spaces.dla.rules import refusals
    from dlasplit_spaces.dla.targets import Target
    from dlasplit_spaces.model.prepare import prepare
    from dlasplit_spaces.space.build import Restrictions, build_space
    from dlasplit_spaces.space.file import load_definition

    imported = time.perf_counter()
    graph = prepare(source, source.with_name("prepared.onnx"))
    refused = {
        name: refusal.reason for name, refusal in refusals(graph, Target("orin", (10, 3))).items()
    }
    allowed = Restrictions(
        refusals=refused, precisions=("fp16", "int8"), max_subgraphs=16, ranged=graph.tensors
    )
    build_space(graph, load_definition("default"), allowed)
    print(json.dumps([imported - began, time.perf_counter() - imported, peak_mb()]))


if __name__ == "__main__":
    if sys.argv[1:]:
        _prepare(Path(sys.argv[1]))
    else:
        main()
