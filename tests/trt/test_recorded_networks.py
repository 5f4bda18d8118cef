"""The mapping of layers to nodes, on networks as the real parser of TensorRT 8.5 made them."""

import json
import subprocess
import sys

import onnx
import pytest

from dlasplit_workers.trt.plan_json import RUNNER
from tests.support.models import shared

TRACE = """
import json, sys
from types import SimpleNamespace as Named
from build_engine import Layer, _assign_nodes
recorded, inputs, nodes = json.load(sys.stdin)
def tensors(entries):
    return [Named(name=entry["name"]) for entry in entries if entry]
layers = [
    Layer(Named(name=x["name"]), x["type"], tensors(x["inputs"]), tensors(x["outputs"]))
    for x in recorded
]
_assign_nodes(layers, tensors(inputs), nodes)
json.dump({x.handle.name: x.node for x in layers if x.works}, sys.stdout)
"""


@pytest.mark.parametrize("name", ["resnet18", "efficientnet_b0", "lraspp", "yolov5s", "yolov8n"])
def test_every_working_layer_gets_its_node(bench, name):
    graph = onnx.load_from_string(shared(f"models/{name}.skeleton").read_bytes()).graph
    recorded = json.loads(shared(f"tensorrt-8.5/{name}.json").read_text())["layers"]
    nodes = [{"name": node.name, "outputs": list(node.output)} for node in graph.node]
    request = json.dumps([recorded, [{"name": graph.input[0].name}], nodes])
    run = subprocess.run(
        [sys.executable, "-c", TRACE], input=request, cwd=RUNNER, capture_output=True, text=True
    )
    owners = json.loads(run.stdout)
    ops = {node.name: node.op_type for node in graph.node}
    for layer, node in owners.items():
        if layer.startswith("(Unnamed"):
            assert ops[node] in ("Gemm", "Softmax")
        else:
            assert layer == node or (
                ops[node] in ("Split", "HardSwish") and layer.startswith(f"{node}_")
            )
    assert {node for node in ops if ops[node] in ("Conv", "Split")} <= set(owners.values())
