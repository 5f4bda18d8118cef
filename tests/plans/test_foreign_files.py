"""Commands and configs in the forms in which others have published them, on our own small model."""

import logging

import pytest

from dlasplit import InputError
from dlasplit.plans.reading import read_plan
from dlasplit.plans.selecting import select
from tests.support.exports import graph_of
from tests.support.models import classifier, shared

GRAPH = graph_of(classifier())
HEAD = [name for name in GRAPH.named if name.startswith("/head/")]

# As the build scripts of NVIDIA-AI-IOT/cuDLA-samples have it.
STANDALONE = r"""#!/bin/bash
TRTEXEC=/usr/src/tensorrt/bin/trtexec
# ${TRTEXEC} --onnx=net.onnx --fp16
${TRTEXEC} --shapes=${SHAPES} --onnx=net.onnx --useDLACore=0 --buildDLAStandalone \
    --inputIOFormats=int8:dla_hwc4 --outputIOFormats=fp16:chw16 --int8 --fp16 \
    --calib=${CACHE} --precisionConstraints=obey \
    --layerPrecisions="/stem/Conv":fp16,"/head/Gemm":fp16
"""

# As a report to NVIDIA-AI-IOT/jetson_dla_tutorial has it, with the log's first line below.
FALLBACK = """$ trtexec --onnx=net.onnx --fp16 --useDLACore=0 --allowGPUFallback > net.log
[W] [TRT] Layer '/head/Flatten' (SHUFFLE): Unsupported on DLA. Try --fp16.
"""

# As notes on splitting a YOLO by hand have it, after a forum has changed its dashes and quotes.
BY_HAND = """trtexec --onnx=net.onnx \\ \r
  \u2013int8 --useDLACore=0 --allowGPUFallback\r
  --memPoolSize=workspace:4GiB,dlaSRAM:0.5 --builderOptimizationLevel=5 \\\r
  --layerDeviceTypes=\u201c/head/Gemm:DLA,/head/*:GPU,(Unnamed Layer* 7) [Shuffle]:GPU\u201d\r
"""

# As farabimahmud/detr-logs-trtexec has it.
ALL_INT8 = """trtexec \\
  --onnx=net.onnx --int8 --precisionConstraints=prefer \\
  --layerPrecisions=/head/Gemm:fp32,*:int8 \\
  2>&1 | tee --append net.log
"""

# As DeepStream's configs for TAO's detectors have it.
KEY_FILE = """[property]
## 0 is FP32, 1 is INT8, 2 is FP16
network-mode=1
#enable-dla=0
enable-dla = 1
layer-device-precision=/head/Gemm:fp32:gpu;/stem/Conv:fp16:dla;

[class-attrs-all]
network-mode=0
"""

YAML_CONFIG = """property:
  network-mode: 2  # half
  layer-device-precision: "/head/Gemm:fp32:gpu"  # the head
class-attrs-all:
  enable-dla: 1
"""


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (path := tmp_path / "plan.txt").write_bytes(text.encode())
        return read_plan(path)

    return from_text


@pytest.mark.parametrize(
    ("text", "default", "devices", "precisions"),
    [
        (STANDALONE, "dla:int8", {}, {"/stem/Conv": "fp16", "/head/Gemm": "fp16"}),
        (FALLBACK, "dla:fp16", {}, {}),
        (BY_HAND, "dla:int8", dict.fromkeys(HEAD, "gpu") | {"/head/Gemm": "dla"}, {}),
        (ALL_INT8, "gpu:int8", {}, dict.fromkeys(GRAPH.named, "int8") | {"/head/Gemm": "fp32"}),
        (
            KEY_FILE,
            "dla:int8",
            {"/head/Gemm": "gpu", "/stem/Conv": "dla"},
            {"/head/Gemm": "fp32", "/stem/Conv": "fp16"},
        ),
        (YAML_CONFIG, "gpu:fp16", {"/head/Gemm": "gpu"}, {"/head/Gemm": "fp32"}),
    ],
)
def test_each_reads_as_its_tool_would(read, text, default, devices, precisions):
    given = read(text)
    assert (str(given.default), select(given, GRAPH)) == (default, (devices, precisions, [], []))


def test_the_build_options_and_formats_are_read(read):
    options = {"workspace_mib": 4096, "dla_sram_kib": 512, "optimization_level": 5}
    assert read(BY_HAND).options == options
    assert (read(STANDALONE).inputs, read(STANDALONE).outputs) == (["dla_hwc4"], ["chw16"])


@pytest.mark.parametrize(
    "text",
    [
        "if trtexec --onnx=m.onnx --useDLACore=0 --int8; then",
        'docker run --rm -v $PWD:/w image bash -c "trtexec --onnx=m.onnx --useDLACore=0 --int8"',
        "cd $DIR && trtexec --onnx=m.onnx --useDLACore=$CORE --int8 >$LOG # --fp16 didn't help",
        "$T --onnx=m.onnx --useDLACore=0 --int8\n$T --loadEngine=m.engine --useDLACore=0",
    ],
)
def test_the_shell_around_a_command_is_no_part_of_it(read, text):
    assert str(read(text).default) == "dla:int8"


def test_a_published_log_gives_the_command_that_made_it():
    given = read_plan(shared("jetson-logs/orin-trt10.3-resnet50-dla-int8.trtexec.log"))
    assert (str(given.default), given.rules) == ("dla:int8", [])


def test_precisions_that_trtexec_would_ignore_are_ignored_with_a_warning(read, caplog):
    with caplog.at_level(logging.WARNING):
        assert not read("trtexec --onnx=m.onnx --fp16 --layerPrecisions=a:fp32").rules
    assert "--precisionConstraints" in caplog.text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("trtexec --fp16 --layerDeviceTypes=$(python3 list.py)", "from the shell"),
        ("trtexec --fp16 --layerDeviceTypes=*", "Write NAME:gpu|dla"),
        ("trtexec --fp16 --layerDeviceTypes='a:GPU", "a quote is not closed"),
        ("trtexec --onnx=a.onnx --fp16\ntrtexec --onnx=a.onnx --int8", "2 commands"),
        ("trtexec --loadEngine=a.engine --useDLACore=0", "only loads"),
        ("trtexec --fp16 --memPoolSize=workspace:lots", "no size of memory"),
        ("[property]\nlayer-device-precision=a:fp32:dla", "no FP32"),
        ("[property]\nnetwork-mode=int8", "Give 0, 1 or 2"),
        ("version: 2\ndefault: gpu:fp16", "version cannot be '2'"),
        ("layers:\n- {device: gpu, form: a}", "line 2: unknown key 'form'. Did you mean 'from'"),
        ("layers:\n- {from: a}", "say how the layers run"),
        ("version: 1", "has no `layers`"),
        ("trtexec --useDLACore=0 --$PRECISION", "flags from the shell"),
        ('trtexec "${DLA_FLAGS[@]}" --fp16', "flags from the shell"),
        ("trtexec --int8 --useDlaCore=0", "Write --useDLACore"),
        ("Hello", "holds no plan"),
    ],
)
def test_what_cannot_be_read_says_why(read, text, said):
    with pytest.raises(InputError) as raised:
        read(text)
    assert said in str(raised.value)
