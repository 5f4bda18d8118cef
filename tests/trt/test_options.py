"""Build options and loads on the real board's code, with the TensorRT double."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from dlasplit.boards import Failure, Load, Port
from dlasplit_spaces.dla.targets import Target
from dlasplit_workers.machine import power
from dlasplit_workers.trt import contention
from dlasplit_workers.trt.capabilities import offers_of
from dlasplit_workers.trt.plan_json import RUNNER
from tests.support.models import classifier

# Offsets by the formats' definitions, which the loader knows only through strides.
PACKING = """
import json, sys, numpy as np
from load_engine import Engine
form, scale = sys.argv[2], float(sys.argv[3])
with Engine(sys.argv[1], scales={"images": scale}) as engine:
    tensor = engine.inputs["images"]
    N, C, H, W = tensor.shape
    values = np.random.RandomState(0).randint(-99, 99, tensor.shape) * 0.5
    packed, size = tensor.pack(values), tensor.dtype.itemsize
    n, c, h, w = np.indices(tensor.shape)
    if form == "dla_linear":
        offset = ((n * C + c) * H + h) * (W + -W % (64 // size)) + w
    elif form == "dla_hwc4":
        offset = ((n * H + h) * (W + -W % (16 // size)) + w) * 4 + c
    else:
        v = int(form[3:])
        offset = (((n * -(-C // v) + c // v) * H + h) * W + w) * v + c % v
    assert (packed[offset] * (scale or 1) == values).all()
    assert np.count_nonzero(packed) == np.count_nonzero(values)
    assert (tensor.unpack(packed) == values).all()
    engine({"images": values})
"""


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(contention, "SHORT_S", 0.2)
    monkeypatch.setattr(contention, "LONG_S", 0.1)


@pytest.mark.parametrize(("version", "has_level"), [("8.5", False), ("8.6", True), ("10.3", True)])
def test_the_optimization_level_is_offered_only_where_a_build_can_set_it(bench, version, has_level):
    """NVIDIA added `builder_optimization_level` in TensorRT 8.6."""
    bench.use(version=version)
    assert bench.board.probe(bench.workload).offers.optimization_level is has_level
    outcome = bench.measure(bench.plan("gpu:fp16", optimization_level=5))
    assert isinstance(outcome, Failure) is not has_level


def test_the_dlas_formats_and_sram_are_offered_only_with_a_dla(bench):
    with_dla = bench.board.probe(bench.workload).offers
    bench.use(dla_cores=0)
    without = bench.board.probe(bench.workload).offers
    assert set(without.io_formats) == {"linear", "chw16", "chw32"}
    assert set(with_dla.io_formats) == {*without.io_formats, "dla_linear", "dla_hwc4"}
    assert (with_dla.most_dla_sram_kib, without.most_dla_sram_kib) == (1024, 0)
    assert with_dla.sparse_weights and without.sparse_weights  # both doubles have an Ampere GPU


@pytest.mark.parametrize(
    ("chip", "capability", "sram_mib", "has_sparsity"),
    [("orin", (8, 7), 1, True), ("xavier", (7, 2), 4, False)],
)
def test_each_chip_offers_what_nvidia_publishes(chip, capability, sram_mib, has_sparsity):
    """The SRAM sizes are from NVIDIA's DLA FAQ. Sparsity came with Ampere, and Xavier is Volta."""
    offers = offers_of(Target(chip, (8, 5)), capability, has_dla=True)
    assert (offers.most_dla_sram_kib, offers.sparse_weights) == (sram_mib * 1024, has_sparsity)


@pytest.mark.parametrize("version", ["8.6", "10.3"])
def test_the_options_reach_the_builder(bench, version):
    bench.use(version=version)
    bench.measure(
        bench.plan("dla:int8", optimization_level=5, dla_sram_kib=512, sparse_weights=True)
    )
    (asked,) = bench.builds
    assert (asked["level"], asked["settings"]["DLA_MANAGED_SRAM"]) == (5, 512 * 1024)
    assert "SPARSE_WEIGHTS" in asked["flags"]


@pytest.mark.parametrize(
    "port", ["int8:dla_hwc4", "fp16:dla_hwc4", "int8:chw32", "fp16:chw16", "fp16:dla_linear"]
)
@pytest.mark.slow
def test_a_native_input_needs_no_transfer_and_is_packed_as_its_format_says(bench, port):
    kind, form = port.split(":")
    bench.load(classifier(blocks=1, size=21, batch=2))
    measured = bench.measure(bench.plan(f"dla:{kind}", io=(Port("images", kind, form),)))
    assert measured.profile[0].kind == "dla" and measured.pack_ms > 0 and not measured.unpack_ms
    scale = 0.5 if kind == "int8" else 0.0
    command = [sys.executable, "-c", PACKING, bench.last.folder / "model.engine", form, str(scale)]
    subprocess.run(command, cwd=RUNNER, check=True)


def test_the_loader_takes_its_scales_from_the_plan_or_refuses_floats(bench):
    (output,) = bench.workload.graph.outputs
    bench.measure(
        bench.plan("gpu:int8", io=(Port("images", "int8", "chw32"), Port(output, "int8", "linear")))
    )
    script = (
        "import sys, numpy as np; from load_engine import Engine; e = Engine(sys.argv[1]); "
        "print(*{float(a.max()) for a in e({'images': np.full((1, 3, 64, 64), 3.0)}).values()})"
    )

    def run():
        command = [sys.executable, "-c", script, bench.last.folder / "model.engine"]
        return subprocess.run(command, cwd=RUNNER, capture_output=True, text=True)

    assert "'images' is INT8. Give `scales`" in run().stderr
    io = [{"tensor": "images", "scale": 0.5}, {"tensor": output, "scale": 4}]
    (bench.last.folder / "plan.json").write_text(json.dumps({"options": {"io": io}}))
    assert run().stdout == "24.0\n"  # the double passes 3 / 0.5 on


@pytest.mark.slow
def test_a_load_runs_both_engines_and_then_both_cores(bench, brief, monkeypatch):
    monkeypatch.setattr(power, "mean_watts", lambda seconds: 12.0)
    bench.measure()
    other = bench.last.folder / "model.engine"
    bench.measure(plan := bench.plan("dla:int8"), dla_core=1)
    job = bench.job(plan, bench.last.folder / "model.engine", dla_core=1)
    before = len(bench.loads)
    found = bench.board.measure(replace(job, load=Load(fps=20, has_neighbour=True, beside=other)))
    figures = found.under_load
    assert 0 < figures.fps <= 20.001 and 0 < figures.latency_ms <= figures.latency_p99_ms
    assert figures.beside_kept > 0 and figures.both_cores_fps > figures.fps
    assert figures.watts == 12 and figures.joules_per_frame >= 12 / 20.001
    _, *beside, first, second = (load["core"] for load in bench.loads[before:])
    assert sorted(beside) == sorted([first, second]) == [0, 1]


def test_a_neighbour_that_cannot_load_ends_the_run_with_its_reason(bench, brief):
    bench.measure()
    (other := bench.folder / "other.engine").write_text("damaged")
    job = bench.job(engine=bench.last.folder / "model.engine")
    found = bench.board.measure(replace(job, load=Load(has_neighbour=True, beside=other)))
    assert isinstance(found, Failure) and "Magic tag" in found.message
