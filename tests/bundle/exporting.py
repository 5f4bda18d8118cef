"""Exporting a runtime's files for a short chain of nodes, without a study."""

from pathlib import Path

from dlasplit.bundle.runtimes.context import ExportContext
from dlasplit.bundle.runtimes.registry import add_files
from dlasplit_spaces.graph.records import Graph, Node, Tensor
from dlasplit_spaces.plan import CHOICE_NAMED, BuildOptions, Plan
from dlasplit_workers.board import Identity, Probe, Workload

ENGINE = b"ptrt\0\0\0\0 the measured engine"
MIXED = {"stem": "dla:int8", "body": "gpu:int8", "head": "gpu:fp32"}
IMAGE = Tensor((2, 3, 32, 48))
SCORES = Tensor((2, 10))


def chain(names, first=("images", IMAGE), last=("scores", SCORES), ops=None):
    """Return a graph in which the named nodes follow each other."""
    between = [f"t{index}" for index in range(len(names) - 1)]
    flow = [first[0], *between, last[0]]
    nodes = tuple(
        Node(name, (ops or {}).get(name, "Relu"), (flow[index],), (flow[index + 1],))
        for index, name in enumerate(names)
    )
    tensors = dict.fromkeys(between, IMAGE) | dict([first, last])
    return Graph(nodes, tensors, (first[0],), (last[0],), 17)


def export_runtime(
    runtime,
    bundle,
    layers=MIXED,
    *,
    graph=None,
    tensorrt="10.3.0",
    refused=(),
    automatic=False,
    options=None,
    scales=None,
    files=("calibration.cache",),
    **changes,
):
    """Write a new bundle whose plan is for DLA core 1, and return the runtime's folder in it."""
    choices = {name: CHOICE_NAMED[choice] for name, choice in layers.items()}
    workload = Workload(
        graph=graph or chain(list(layers)),
        model=Path("absent.onnx"),
        model_sha256="",
        scales=scales or {},
        dla_core=1,
    )
    identity = Identity(module="Bench", tensorrt=tensorrt)
    fields = {
        "model_name": "net.onnx",
        "engine": "timing-only.engine" if changes.get("timing_only") else "model.engine",
        "workload": workload,
        "probe": Probe(identity=identity, dla_cores=2, refusals=dict.fromkeys(refused, "No.")),
        "plan": Plan(choices, options or BuildOptions(), automatic),
        "placement": choices,
        "timing_only": False,
        "images": None,
    }
    context = ExportContext(bundle=bundle, **fields | changes)
    bundle.mkdir(exist_ok=True)
    for name in files:
        (bundle / name).write_text(name)
    if context.engine:
        (bundle / context.engine).write_bytes(ENGINE)
    add_files(runtime, context)
    return bundle / runtime


def readme(folder):
    """Return the README in a runtime's folder as one line."""
    return " ".join((folder / "README.md").read_text().split())
