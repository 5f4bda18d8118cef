"""`inspect` on logs in the forms that are reported. The right answers are model-labelled."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import dlasplit
from tests.support.wrapping import cut_at, cut_at_spaces

LOGS = Path(__file__).with_name("logs")

ADVICE = {
    "standalone-loaded-as-engine": ("DLA loadable, which only cuDLA", "other programs"),
    "magic-tag": ("Ultralytics has a header.*DLA loadable", "Rebuild"),
    "standalone-flag-conflict": ("cannot fall back.*obey and prefer conflict", "GPUFallback"),
    "wrong-calibrator": ("Entropy2", "Give a calibration cache"),
    "no-fallback-trt11": ("refuses that layer.*dlasplit check", "parse"),
    "direct-io": ("--allowGPUFallback.*--inputIOFormats", "--directIO"),
    "standalone-quantizer": ("Q/DQ.*scales", "GPUFallback"),
    "safe-dla": ("every layer on the DLA.*dlasplit check", "GPUFallback"),
    "core-out-of-range": ("no valid DLA core", "--verbose"),
    "no-dla-engines": ("sees no DLA", "--verbose"),
    "load-program-failed": ("could not load a subgraph", "--verbose"),
    "compile-error-8": ("compiler refused.*smaller, or move", "--verbose"),
    "tensor-cache-too-small": ("fault of that TensorRT release", "--verbose"),
    "region-not-nvm": ("fault of that TensorRT release", "--verbose"),
    "plugin-formats": ("plugin takes none", "--verbose"),
    "unknown-option": ("--skipInference", "--verbose"),
    "no-dla-compiler": ("nvidia-l4t-dla-compiler", "--verbose"),
    "no-implementation": ("is the DLA's", "workspace"),
}
"""For each failed run, a pattern that its advice matches, and words that it must not have."""


def inspected(name):
    return dlasplit.inspect(LOGS / f"{name}.log")


@pytest.fixture
def read(tmp_path):
    def inspect(text):
        (tmp_path / "log").write_text(text)
        return dlasplit.inspect(tmp_path / "log")

    return inspect


@pytest.mark.parametrize("name", ADVICE)
def test_a_failed_run_gets_its_advice_however_it_was_wrapped(name, read):
    found, (right, wrong) = inspected(name), ADVICE[name]
    assert found.status == "failed" and wrong not in found.fatal.advice
    assert re.search(right, found.fatal.advice)
    text = (LOGS / f"{name}.log").read_text()
    for width in (80, 100, 120):
        for wrap in (cut_at, cut_at_spaces):
            assert read(wrap(width, text)).fatal.advice == found.fatal.advice, (wrap, width)


def test_the_line_with_the_cause_is_quoted():
    assert "magicTag" in inspected("magic-tag").fatal.line


def test_integer_layers_do_not_need_a_precision_that_is_set(read):
    (cause,) = inspected("shape-layers-with-fp16").causes
    assert "fixed shapes" in cause.fix and "--fp16" not in cause.fix
    warning = "DLA only supports FP16 and Int8 precision type. Switching conv device type to GPU."
    assert "--fp16" in read(f"{warning}\n{warning.replace('conv', 'Concat_1')}").causes[0].fix


def test_every_fallback_has_a_fix():
    assert "`deconvolution` rewrite" in inspected("deconv-padding").causes[0].fix
    assert inspected("nothing-on-dla").causes[0].fix == "Leave it on the GPU."


def test_a_log_may_say_that_nothing_is_on_the_dla():
    assert inspected("nothing-on-dla").dla_subgraphs == 0


def test_a_wrapped_list_is_counted_whole_or_not_at_all(read):
    found = inspected("wrapped-list")
    assert (found.dla_subgraphs, found.dla_layers) == (8, 32)
    assert found.subgraphs[1].nodes[1] == "block1_product"
    bare = (LOGS / "wrapped-list.log").read_text().replace("[TensorRT] INFO: ", "")
    assert read(bare).dla_subgraphs is None


@pytest.mark.parametrize("width", range(70, 130, 7))
@pytest.mark.parametrize("wrap", [cut_at, cut_at_spaces])
def test_wrapped_warnings_read_as_whole_ones(read, wrap, width):
    text = (LOGS / "deconv-padding.log").read_text() + (LOGS / "nothing-on-dla.log").read_text()
    assert replace(read(wrap(width, text)), runs=()) == replace(read(text), runs=())


def test_a_shell_prompt_does_not_continue_the_longest_line(read):
    text = (LOGS / "direct-io.log").read_text().splitlines()[-1]
    error = "[E] a is not supported on DLA but GPU fallback is not enabled"
    found = read(f"{error}\n{text}\n$ trtexec --safe")
    assert "--allowGPUFallback" in found.fatal.advice


def test_notes_explain_what_the_counts_do_not():
    assert "no GPU layer between" in " ".join(inspected("two-subgraphs-no-gpu").notes)
    notes = " ".join(inspected("cuda-graph").notes)
    assert "CUDA graph was not used" in notes and "TensorRT 10" not in notes


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("4: [a.cpp::b::1] Error Code 4: Internal Error (Unsupported SM: 0x601)", "this GPU"),
        ("4: [a.cpp::b::1] Error Code 4: Internal Error (something new)", "does not know"),
        ("[app] [error] TRT: Unsupported ONNX data type: UINT8 (2)", "float type"),
        ("Traceback:\n  import tensorrt\nx.y.LogicError: something new", "does not know"),
        (
            "[TRT] [I] Loaded engine size: 5 MiB\nTraceback (most recent call last):\n"
            "AttributeError: 'tensorrt.ICudaEngine' object has no attribute 'num_bindings'",
            "num_io_tensors",
        ),
        (
            "[TRT] [E] Version tag does not match\nTraceback (most recent call last):\n"
            "AttributeError: 'NoneType' object has no attribute 'create_execution_context'",
            "Another release",
        ),
    ],
)
def test_errors_are_found_without_a_prefix_and_in_tracebacks(read, text, words):
    assert words in read(text).fatal.advice


@pytest.mark.parametrize(
    "lines",
    [
        [
            "ERROR: [TRT]: a: ActivationLayer (with ActivationType = ELU) not supported for DLA.",
            "[W] Default DLA is enabled but layer a is not supported on DLA, falling back",
        ],
        [
            "[TRT] [I] [GpuLayer] a",
            "1: [a.cpp::b::3] Error Code 1: Serialization (Magic tag does not match)",
            "4: The timing cache will not be used!",
        ],
    ],
)
def test_an_error_line_that_the_builder_goes_on_from_is_not_fatal(read, lines):
    assert read("\n".join(lines)).fatal is None


NVINFER = "0:00:02.22267997 137  0x17652f0 INFO  nvinfer gstnvinfer.cpp:635: <a> [UID = 1]: "
REBUILD = f"{NVINFER}Trying to create engine from model files"
STALE = f"ERROR: [TRT]: Version tag does not match\n{REBUILD}"
EXPORTED = "TensorRT: export success 80.8s, saved as 'a.engine'"
NO_LIBRARY = "dlerror: libnvinfer.so.7: cannot open shared object file"


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ([STALE, f"{NVINFER}serialize cuda engine to file: a.engine successfully"], "passed"),
        (["ERROR: Could not find a version that satisfies the requirement", EXPORTED], "passed"),
        ([EXPORTED, f"2024-01-01 10:00:00.1: W loader.cc:64] {NO_LIBRARY}"], "passed"),
        (
            ["[E] a", "[E] b", "[W] Skipping tactic 3", REBUILD, "[E] 4: Internal Error (c)"],
            "failed",
        ),
        ([EXPORTED, "NvMapMemAllocInternalTagged: 1075072515 error 12"], "passed"),
        ([EXPORTED, "[TRT] [E] 1: Cuda Runtime (invalid argument)"], "passed"),
        (["ERROR: Deserialize engine failed because file path: a.engine open error"], None),
        (["[TRT] [E] 2: OutOfMemory", "[TRT] [W] Skipping tactic 3 due to its size"], None),
        (["[TRT] [I] Engine generation completed", "TensorRT: export failure 9s: full"], "failed"),
    ],
)
def test_a_run_fails_only_by_an_error_that_it_did_not_survive(read, lines, status):
    assert read("\n".join([*lines, ""])).status == status


def test_an_old_engine_that_deepstream_rebuilt_does_not_hide_the_next_error(read):
    found = read(f"{STALE}\nERROR: [TRT]: something new\n").fatal
    assert found.line == "something new" and "--verbose" not in found.advice


def test_a_wrapped_traceback_keeps_its_error(read):
    text = cut_at(60, (LOGS / "no-dla-compiler.log").read_text())
    assert "nvidia-l4t-dla-compiler" in read(text).fatal.advice
