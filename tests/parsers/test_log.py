import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlasplit_workers.parsers.layers import EngineLayer, LayerPort, read_inspector
from dlasplit_workers.parsers.log import read_log, with_dla_marked
from dlasplit_workers.parsers.names import Names
from tests.support.models import shared


def published_log(name):
    return read_log(shared(f"jetson-logs/{name}.log").read_text().splitlines())


def test_trtexecs_list_and_a_python_loggers_warnings_are_read():
    assert len(published_log("xavier-trt8.5-yolo11n-dla-fp16.trtexec").gpu_layers) == 28
    log = published_log("xavier-trt8.5-yolo11n-dla-fp16.python-build-excerpt")
    assert (len(log.gpu_layers), len(log.moved)) == (28, 53 + 13)
    assert "/model.10/m/m.0/attn/Softmax" in log.moved


def test_errors_are_collected():
    errors = published_log("orin-nano-trt10.3-no-dla-failed.trtexec").errors
    assert (len(errors), errors[0]) == (5, "Cannot create DLA engine, 0 not available")


@pytest.mark.parametrize(
    "tensors",
    [
        "a (Half[1,3:8,4,4]), b (x) (Int32[]) -> c (Int8[1,-1])",
        "a[Half(1,3,4,4)], b (x)[Int32()] -> c[Int8(1,-1)]",
    ],
)
def test_an_engine_layers_tensors_are_read_in_both_forms(tensors):
    (layer,) = read_log([f"Layer(DLA): {{ForeignNode[n]}}, Tactic: 0x03, {tensors}"]).engine
    assert layer.inputs == (LayerPort("a", "fp16", (1, 3, 4, 4)), LayerPort("b (x)", None))
    assert layer.outputs == (LayerPort("c", "int8"),)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"Layers": ["names only"]}', '{"Layers": [{}]}'])
def test_other_text_is_not_taken_for_the_inspectors(text):
    with pytest.raises(ValueError, match=r"DETAILED|Expecting"):
        read_inspector(text)


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("conv + conv_1 || (Unnamed Layer* 5) [ElementWise]", ("conv", "conv_1", "gemm")),
        ("PWN(w + (Unnamed Layer* 6) [Shuffle], PWN(conv_1, 5))", ("conv_1", "five")),
        ("{ForeignNode[conv...a + b]}", ("conv", "sum")),
        ("[ONNX Layer: conv]\x1f[ONNX Layer: conv_1]", ("conv", "conv_1")),
        ("reshape_after_conv", ()),
        ("conv_output_0 copy", ()),
    ],
)
def test_nodes_are_found_in_fused_names(text, nodes):
    owners = {"conv": "conv", "conv_1": "conv_1", "5": "five", "a": "a", "a + b": "sum"}
    owners["(Unnamed Layer* 5) [ElementWise]"] = "gemm"
    assert Names(owners).nodes_in(text) == nodes


@given(st.lists(st.text("ab_/.:,()[] 1", min_size=1).map(str.strip).filter(bool), unique=True))
def test_any_names_are_found_again_after_fusion(layers):
    assert Names({name: name for name in layers}).nodes_in(" + ".join(layers)) == tuple(layers)


PIECES = ["Layer(DLA): ", ", Tactic: 3, ", ", Precision: Int8", " -> ", " (Half[1])", "[E] ", "\n"]


@given(st.lists(st.sampled_from([*PIECES, ": DLA Network Layer Information:"]) | st.text()))
def test_no_text_yields_more_facts_than_it_has_lines(pieces):
    lines = "".join(pieces).split("\n")
    log = read_log(lines)
    assert len(log.engine) + len(log.errors) + len(log.dla_blocks) <= len(lines)


def test_the_logs_list_names_the_dlas_subgraphs_where_the_inspector_does_not():
    layers = [EngineLayer("{ForeignNode[a...b]}", "Unknown"), EngineLayer("c", "CaskPooling")]
    log = read_log(["[TRT] [I] [DlaLayer] {ForeignNode[a...b]}"])
    assert [layer.on_dla for layer in with_dla_marked(layers, log)] == [True, False]


def test_a_complaint_about_the_timing_cache_is_no_cause_of_a_failure():
    lines = [
        "[TRT] [E] 1: [myelinCache.h::deserializeFromBuffer::52] Error Code 1: Myelin (...)",
        "[TRT] [E] 4: The timing cache will not be used!",
    ]
    assert read_log(lines).errors == []
