"""Whether real TensorRT fuses the Q/DQ nodes of a typed ResNet-18, where it has INT8 ranges too.

TensorRT 8 reads Q/DQ only with FP32 scales, so the models here have no FP16 tensors.
"""

from dataclasses import replace

import pytest

from dlasplit_spaces.accuracy.batches import read_batches, write_batches
from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.plan import BuildOptions
from dlasplit_workers.board import OUTPUTS_FILE, Job, Measurement
from dlasplit_workers.trt import board
from dlasplit_workers.trt.build_input import typed_input
from tests.support.models import resnet18
from tests.support.typed import calibrated, plan_of

pytestmark = pytest.mark.hardware

OPTIONS = BuildOptions(tactic_sources=("edge_mask_convolutions", "jit_convolutions"))


def test_plans_read_back_as_asked_and_int8_is_as_fast_as_with_ranges(tmp_path, monkeypatch):
    workload, batch = calibrated(resnet18(batch=32), tmp_path)
    write_batches(tmp_path / "samples.npz", [batch])
    workload = replace(workload, samples=tmp_path / "samples.npz")
    (expected,) = run_on_host(workload.model, [batch])
    real = board.TensorRTBoard()

    def measured(name, plan):
        (folder := tmp_path / name).mkdir()
        found = real.measure(
            Job(workload=workload, plan=replace(plan, options=OPTIONS), folder=folder)
        )
        assert isinstance(found, Measurement), found
        error = drift(next(read_batches(folder / OUTPUTS_FILE)), expected)
        others = {n: str(c) for n, c in found.placement.items() if c != plan.layers[n]}
        copies = [(row.tensor, round(row.ms, 4)) for row in found.profile if row.kind == "reformat"]
        print(name, found.timing.median_ms, error, len(found.profile), others, copies)
        assert error < 0.1
        return found.timing.median_ms, others

    int8 = plan_of(workload, "gpu:int8")
    mixed = plan_of(workload, "gpu:int8", {"/layer2": "gpu:fp16", "/layer4.1": "gpu:fp16"})
    with monkeypatch.context() as patched:
        patched.setattr(
            board, "build_input", lambda w, plan, _, out: typed_input(w, plan, out, has_fp16=False)
        )
        typed_ms, of_int8 = measured("typed-int8", int8)
        _, of_mixed = measured("typed-mixed", mixed)
    ranges_ms, _ = measured("ranges-int8", plan_of(workload, "gpu:int8", automatic=True))
    assert typed_ms < 1.1 * ranges_ms
    assert of_int8 == of_mixed == {}
