"""TensorRT 10's fused GPU kernels, in the forms that published profiles and layer files show."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_workers.parsers.layers import EngineLayer, LayerPort
from dlasplit_workers.parsers.log import BuildLog
from dlasplit_workers.parsers.names import Names
from dlasplit_workers.parsers.placement import read_placement
from dlasplit_workers.parsers.rows import read_rows
from dlasplit_workers.parsers.wiring import Wiring
from tests.support.models import workload_of


def names_of(*nodes):
    return Names({name: name for name in nodes})


@pytest.mark.parametrize(
    ("kernel", "nodes"),
    [
        ("/m_0/MatMul_myl4_0", ["/m.0/MatMul"]),
        ("/m_0/MatMul_1_myl9_12", ["/m.0/MatMul_1"]),
        ("/m.0/MatMul_myl0_137", ["/m.0/MatMul"]),
        ("/m_0/MatMul_1+/m_0/MatMul_myl0_55", ["/m.0/MatMul_1", "/m.0/MatMul"]),
        ("node_Conv_291_myl0_4", ["node_Conv_291"]),
        ("node_Conv_29_myl1_0", ["node_Conv_29"]),
        ("node_Conv_2_myl91_0", []),
        ("__myl_TranReshMulAdd_myl3_19", []),
        ("__mye180880+__mye180868_myl0_5", []),
        ("a_b_myl0_0", []),
        ("a.b_myl0_0", ["a.b"]),
        ("own_myl0_0", ["own_myl0_0"]),
    ],
)
def test_a_kernels_name_gives_its_nodes_and_no_others(kernel, nodes):
    names = names_of(
        *("/m.0/MatMul", "/m.0/MatMul_1", "node_Conv_291", "node_Conv_29"),
        *("a.b", "a_b", "own", "own_myl0_0"),
    )
    assert list(names.nodes_in(kernel)) == nodes


@given(st.text("ab1/._:, ()+", min_size=1, max_size=12))
def test_any_node_is_found_in_its_kernels_name(node):
    assert names_of(node).nodes_in(f"{node.replace('.', '_')}_myl2_7") == (node,)


CONV, MATMUL, SOFTMAX, MUL, LAST = (
    f"/m.0/{op}" for op in ("Conv", "MatMul", "Softmax", "Mul", "Conv_1")
)
GROUP = f"{{ForeignNode[{MATMUL}...{MUL}]}}"
COPIED, INNER = f"Reformatted Input Tensor 0 to {GROUP}", "__myln_k_arg__bb1_4"


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    net = OnnxBuilder()
    net.scope = "/m.0"
    x = net.conv(net.input("x", 1, 8, 8, 8), 8)
    x = net.op("Mul", net.op("Softmax", net.op("MatMul", x, x)), net.constant(2.0))
    return workload_of(net.model(net.conv(x, 8)), tmp_path_factory.mktemp("kernels")).graph


def out(node, precision):
    return LayerPort(f"{node}_output_0", precision)


def engine(*group):
    """Two INT8 subgraphs on the DLA, with a fused group between them."""
    copy = f"Reformatting CopyNode for Input Tensor 0 to {GROUP}"
    return [
        EngineLayer(
            f"{{ForeignNode[{CONV}]}}", "DLA", (LayerPort("x", "int8"),), (out(CONV, "int8"),)
        ),
        EngineLayer(copy, "Reformat", (out(CONV, "int8"),), (LayerPort(COPIED, "fp16"),)),
        *group,
        EngineLayer(f"{{ForeignNode[{LAST}]}}", "DLA", (out(MUL, "int8"),), (out(LAST, "int8"),)),
    ]


GEMM = EngineLayer(
    "/m_0/MatMul_myl2_0",
    "gemm",
    (LayerPort("__mye34_alpha", "fp32"), LayerPort(COPIED, "fp16")),
    (LayerPort(INNER, "fp16"),),
)
BLOCKS = BuildLog({f"{{ForeignNode[{node}]}}": {node: "int8"} for node in (CONV, LAST)})


def generated(result=None, metadata="", source="fp16"):
    ports = (LayerPort(INNER, source),), (result or out(MUL, "fp16"),)
    return EngineLayer("__myl_MaxSubExpSumDivMul_myl2_1", "kgen", *ports, metadata)


def read(graph, layers, log=BLOCKS, rows=None):
    wiring = Wiring(graph, names_of(*graph.named), layers)
    placement = read_placement(wiring, log)
    times = [(name, 1.0) for name in rows or [layer.name for layer in layers]]
    return placement, [
        row.nodes for row in read_rows(times, wiring, placement) if row.kind == "gpu"
    ]


@pytest.mark.parametrize("log", [BLOCKS, BuildLog()], ids=["blocks", "no-blocks"])
@pytest.mark.parametrize(
    "kernel",
    [
        generated(metadata=f"[ONNX Layer: {SOFTMAX}]\x1f[ONNX Layer: {MUL} | a note]"),
        generated(),
        generated(LayerPort("/m_0/Mul_output_0", "fp16")),
        generated(LayerPort("made up", "fp16")),
    ],
    ids=["metadata", "tensor", "respelled-tensor", "copy"],
)
def test_a_groups_nodes_are_on_the_gpu_in_its_kernels_precision(graph, kernel, log):
    placement, rows = read(graph, engine(GEMM, kernel), log)
    assert list(map(str, placement.choices.values())) == ["dla:int8", *["gpu:fp16"] * 3, "dla:int8"]
    assert placement.inferred == (log is not BLOCKS)
    assert rows == [(MATMUL,), (SOFTMAX, MUL)]


def test_a_node_that_no_kernel_names_is_inferred_in_a_group_of_two_precisions(graph):
    placement, _ = read(graph, engine(GEMM, generated(out(MUL, "fp32"), f"[ONNX Layer: {MUL}]")))
    assert placement.precision_inferred == {SOFTMAX}
    assert placement.inferred and not placement.dla_inferred


def test_a_precision_that_is_handed_on_from_a_neighbour_is_inferred(graph):
    placement, _ = read(graph, engine(EngineLayer(MATMUL, "gemm", (LayerPort(COPIED, "fp16"),))))
    assert placement.precision_inferred == {SOFTMAX, MUL} and placement.inferred


def test_the_kernel_that_bears_a_nodes_name_gives_its_precision(graph):
    ports = (LayerPort(COPIED, "fp32"),), (LayerPort("__myln_k_arg__bb1_3", "fp16"),)
    cast = EngineLayer("__myl_Cast_myl2_0", "kgen", *ports, f"[ONNX Layer: {MATMUL}]")
    placement, _ = read(graph, engine(cast, GEMM, generated()))
    assert placement.choices[MATMUL].precision == "fp16"


def test_a_profiles_kernels_are_found_in_a_log_that_lists_only_their_group(graph):
    group = EngineLayer(GROUP, "Myelin", (LayerPort(COPIED, "fp16"),), (out(MUL, "fp16"),))
    _, rows = read(graph, engine(group), rows=[GEMM.name, generated().name])
    assert rows == [(MATMUL,), (MATMUL, SOFTMAX, MUL)]
