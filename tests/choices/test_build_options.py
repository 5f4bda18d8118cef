import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import dlasplit
from dlasplit import Goal, InputError
from dlasplit.boards import Offers
from dlasplit_spaces.plan import CHOICE_NAMED
from dlasplit_spaces.space.engine_parameters import INPUTS, OUTPUTS, ports
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.boards import Scripted, at_latency
from tests.support.commands import call
from tests.support.exports import graph_of
from tests.support.models import classifier, save

FREEST = Goal(minimize="gpu-time")
EVERY = ("dla_hwc4", "chw32", "chw16", "dla_linear", "linear")
XAVIER = Offers(optimization_level=True, most_dla_sram_kib=4096)


def sparse(model, folder):
    source = onnx.load(model)
    for tensor in source.graph.initializer:
        if tuple(tensor.dims) == (96, 96, 3, 3):
            weights = numpy_helper.to_array(tensor) * np.tile([1, 0, 0, 1], 24)[:, None, None]
            tensor.CopyFrom(numpy_helper.from_array(weights.astype(np.float32), tensor.name))
    return save(source, folder)


@pytest.mark.parametrize(
    ("choice", "formats", "expected"),
    [
        ("dla:int8", EVERY, ["int8:dla_hwc4", "int8:linear"]),
        ("dla:fp16", EVERY[1:], ["fp16:chw16", "fp16:linear"]),
        ("dla:int8", ("dla_linear",), ["int8:dla_linear"]),
        ("gpu:int8", EVERY, ["int8:chw32", "int8:linear"]),
        ("gpu:fp16", ("dla_hwc4", "chw32", "dla_linear"), []),
        ("gpu:fp32", EVERY, []),
    ],
)
def test_a_port_gets_the_first_format_that_fits_its_layer_and_rank(choice, formats, expected):
    graph = graph_of(classifier())
    layers = dict.fromkeys(graph.named, CHOICE_NAMED[choice])
    found = ports(graph, layers, {INPUTS: formats, OUTPUTS: formats}, ("fp16", "int8"))
    assert list(map(str, found)) == expected


def test_native_io_and_rewrites_leave_the_gpu_nothing(search, study, tmp_path, capfd):
    best = search(goal=FREEST, runtime="cpp").best
    assert list(map(str, best.options.io)) == ["int8:dla_hwc4", "int8:chw32"]
    assert (best.gpu_ms, best.transfer_ms) == (0, 0)

    assert dlasplit.export(study, tmp_path / "cpp").trial == best.trial
    io = json.loads((tmp_path / "cpp/plan.json").read_text())["options"]["io"]
    assert io[0] == {"tensor": "images", "type": "int8", "format": "dla_hwc4", "scale": 4 / 127}
    assert (tmp_path / "cpp/cpp/CMakeLists.txt").exists()

    export = ("export", study, "--out", tmp_path / "other", "--for", "deepstream", "--json")
    ran = call(capfd, *export)
    assert ran.json["options"]["io"] == [] and f"Passing over trial {best.trial}" in ran.err
    ran = call(capfd, *export, "--trial", best.trial)
    assert ran.status == 2 and "'images' is int8:dla_hwc4" in ran.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runtime", "space", "tried"),
    [
        (None, "", set()),
        ("deepstream", "", set()),
        ("triton", "", {"fp16:linear"}),
        (None, "build: {io_formats: chw16}", {"fp16:chw16"}),
        (
            None,
            "build: {io_formats: all}",
            {"fp16:dla_hwc4", "fp16:chw16", "fp16:dla_linear", "fp16:linear"},
        ),
        ("cpp", "build: {io_types: int8}", set()),
    ],
)
def test_only_the_formats_that_the_runtime_takes_are_tried(search, runtime, space, tried):
    board = Scripted()
    search(
        board,
        space=f"precisions: fp16\nrewrites: none\n{space}",
        runtime=runtime,
        goal=Goal(min_dla_share=1),
    )
    assert {str(port) for job in board.built for port in job.plan.options.io} == tried


def test_each_option_is_tried_once_and_those_that_help_are_kept(search):
    def override(job, measurement):
        options = job.plan.options
        factor = {5: 0.8}.get(options.optimization_level, 1) * {2048: 0.9, 512: 2}.get(
            options.dla_sram_kib, 1
        )
        return at_latency(measurement, measurement.timing.median_ms * factor)

    board = Scripted(override, offers=XAVIER)
    best = search(board, space="precisions: int8\nbuild: {dla_sram_kib: [1024, 512, 2048]}").best
    tried = [(j.plan.options.dla_sram_kib, j.plan.options.optimization_level) for j in board.built]
    assert tried[-3:] == [(512, None), (2048, None), (2048, 5)]
    assert set(tried[:-3]) == {(1024, None)}
    assert (best.options.dla_sram_kib, best.options.optimization_level) == (2048, 5)


def test_a_single_value_holds_for_every_build(search):
    board = Scripted(offers=XAVIER)
    search(board, space="build: {optimization_level: 2, dla_sram_kib: 512}", trials=5)
    options = {replace(job.plan.options, optimization_level=None) for job in board.built}
    assert {job.plan.options.optimization_level for job in board.built} == {2}
    assert [built.dla_sram_kib for built in options] == [512]


@pytest.mark.slow
def test_sparsity_is_tried_only_where_the_weights_and_the_chip_allow(search, model, tmp_path):
    thin = sparse(model, tmp_path)
    assert graph_of(onnx.load(thin)).sparse == ("/block1/Conv", "/block2/Conv", "/block3/Conv")
    assert search(model=thin, study=tmp_path / "orin").best.options.sparse_weights
    for number, (source, board) in enumerate(
        [(model, Scripted()), (thin, Scripted(offers=XAVIER))]
    ):
        search(board, model=source, study=tmp_path / str(number))
        assert not any(job.plan.options.sparse_weights for job in board.built)


def test_a_model_that_the_runtime_cannot_take_is_refused_before_any_build(search, study, tmp_path):
    net = OnnxBuilder()
    model = save(net.model(net.op("ReduceSum", net.input("x", 1, 3, 8, 8), keepdims=0)), tmp_path)
    for runtime, words in {"ultralytics": "takes 'x'", "triton": "without dimensions"}.items():
        with pytest.raises(InputError, match=words):
            search(model=model, runtime=runtime)
        assert not study.exists()


@pytest.mark.parametrize(
    ("build", "runtime", "words"),
    [
        ("optimization_level: 5", None, "TensorRT 8.6 or later"),
        ("optimization_level: 6", None, "line 1: .*less than or equal to 5"),
        ("dla_sram_kib: 1000", None, "line 1: .*power of two"),
        ("dla_sram_kib: 512", None, "a real board with a DLA"),
        ("sparse_weights: true", None, "two zeros in every four"),
        ("io_formats: chw32", "triton", "triton cannot take"),
        ("io_formats: chw23", None, "Did you mean 'chw32'"),
        ("workspace_mib: 1", "tritom", "no runtime 'tritom'"),
    ],
)
def test_what_cannot_be_had_is_refused_before_any_build(search, study, build, runtime, words):
    with pytest.raises(InputError, match=words):
        search(space=f"build: {{{build}}}", runtime=runtime)
    assert not study.exists()
