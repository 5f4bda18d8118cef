import logging
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dlasplit import InputError
from dlasplit_spaces.calibration import choosing
from dlasplit_spaces.calibration.magnitudes import BINS, Magnitudes
from dlasplit_spaces.calibration.methods import METHODS
from dlasplit_spaces.calibration.sources import calibrate, recalibrate
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.models import workload_of

SHAPE = 1, 4, 64, 64


def summary(*arrays):
    seen = Magnitudes(len(arrays))
    assert all(seen.add(np.asarray(array, np.float32)) for array in arrays)
    return seen


VALUES = st.lists(st.floats(-(2.0**100), 2.0**100, width=32), max_size=20)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(VALUES, min_size=1, max_size=4))
def test_one_pass_gives_the_histogram_of_all_values_and_limits_within_their_peak(runs):
    seen, values = summary(*runs), np.abs(np.concatenate(runs))
    assert seen.peak == values.max(initial=0)
    assert np.array_equal(seen.counts, np.histogram(values[values > 0], BINS, (0, seen.end))[0])
    for method in METHODS.values():
        assert seen.peak / 17 <= method(seen) <= seen.peak


def test_a_large_tensor_is_counted_in_every_column():
    array = np.ones((2**15, 8))
    array[:, 1] = 3
    counts = summary(array).counts
    assert counts[counts > 0] == pytest.approx([7 * 2**15, 2**15], rel=0.01)


@pytest.mark.parametrize("distribution", ["standard_normal", "laplace", "uniform"])
def test_no_limit_has_much_less_squared_error_than_that_of_mse(distribution):
    values = getattr(np.random.default_rng(0), distribution)(size=(8, 50_000))

    def error(limit):
        return np.square(np.rint(values * 127 / limit).clip(-127, 127) * limit / 127 - values).sum()

    least = min(map(error, np.abs(values).max() * np.linspace(0.5, 1, 20)))
    assert error(METHODS["mse"](summary(*values))) < 1.03 * least


def test_entropy_clips_a_rare_outlier_and_no_even_spread():
    even = np.random.default_rng(0).uniform(-1, 1, 60_000)
    assert METHODS["entropy"](summary(even)) == pytest.approx(1, rel=0.01)
    bell = np.random.default_rng(0).standard_normal(60_000)
    assert 3 < METHODS["entropy"](summary(bell, [50])) < 10


def calibrated(folder, op, samples=None, **definition):
    """Calibrate `op(-x)` on samples that each have one value far beyond the rest."""
    if samples is None:
        samples = np.random.default_rng(0).standard_normal((16, *SHAPE), np.float32)
        samples[:, 0, 0, 0, 0] = 300
    folder.mkdir(exist_ok=True)
    np.save(folder / "x.npy", samples)
    net = OnnxBuilder()
    own = workload_of(net.model(net.op(op, net.op("Neg", net.input("x", *SHAPE)))), folder)
    paths = [folder / "x.npy"]
    return calibrate(own.model, own.graph, paths, SpaceDefinition(**definition), folder)


@pytest.mark.parametrize(("op", "clips"), [("Tanh", True), ("Abs", False)])
def test_auto_clips_outliers_only_if_the_output_does_not_need_them(tmp_path, caplog, op, clips):
    caplog.set_level(logging.INFO)
    found = calibrated(tmp_path, op)
    assert (127 * found.scales["x"] < 30) == clips
    drifts = {
        name: float(re.search(rf" {name} (\d[-.e\d]*\d)", caplog.text)[1]) for name in METHODS
    }
    assert drifts[found.method] == min(drifts.values()) < max(drifts.values()) / 1.5
    assert f"Chose the {found.method} calibrator" in caplog.text
    assert found.scales == calibrated(tmp_path, op, calibrator=found.method).scales


def test_the_choice_is_measured_on_samples_that_neither_give_its_ranges_nor_check_engines(
    tmp_path, monkeypatch
):
    tried, drifts = [], choosing._drifts
    monkeypatch.setattr(choosing, "_drifts", lambda *given: tried.extend(given) or drifts(*given))
    sizes = np.arange(1, 17, dtype=np.float32)
    found = calibrated(tmp_path, "Abs", np.multiply.outer(sizes, np.ones(SHAPE, np.float32)))
    held_out, seen, unseen = (
        {batch["x"].max() for batch in part.batches()}
        for part in (tried[3], found.seen, found.unseen)
    )
    assert held_out and held_out < seen and not held_out & unseen
    assert 127 * tried[2]["minmax"]["x"] == pytest.approx(max(seen - held_out))
    assert found.peaks["x"] == max(seen)


def test_a_rewritten_variant_gets_the_chosen_calibrator(tmp_path):
    found = calibrated(tmp_path / "own", "Tanh")
    net = OnnxBuilder()
    new = net.op("Abs", net.input("x", *SHAPE))
    variant = workload_of(net.model(net.op("Tanh", new)), tmp_path)
    scales = recalibrate(found, variant.model, variant.graph, "auto").scales
    assert scales[new] == found.scales["x"] < 30 / 127


@pytest.mark.parametrize(("samples", "precisions"), [(2, "int8"), (8, "fp16")])
def test_nothing_is_tried_without_samples_to_spare_or_without_int8(
    tmp_path, caplog, samples, precisions
):
    caplog.set_level(logging.INFO)
    ones = np.ones((samples, *SHAPE), np.float32)
    assert calibrated(tmp_path, "Abs", ones, precisions=precisions).method == "percentile"
    assert "Chose" not in caplog.text


def test_a_tensor_that_is_nearly_always_zero_keeps_its_peak(tmp_path):
    rare = np.zeros((8, *SHAPE), np.float32)
    rare[:, 0, 0, 0, 0] = 127
    assert calibrated(tmp_path, "Abs", rare, calibrator="percentile-99.99").scales["x"] == 1


def test_nan_in_fp32_is_named(tmp_path):
    with pytest.raises(InputError, match=r"NaN or infinity even in FP32, in '/Sqrt"):
        calibrated(tmp_path, "Sqrt")


def test_an_infinite_mask_only_leaves_its_tensor_without_a_range(tmp_path):
    net = OnnxBuilder()
    mask = net.constant(np.where(np.arange(SHAPE[-1]) % 2, -np.inf, 0))
    masked = net.op("Add", net.conv(net.input("x", *SHAPE), 4), mask)
    workload = workload_of(net.model(net.op("Softmax", masked)), tmp_path)
    np.save(samples := tmp_path / "x.npy", np.random.default_rng(0).random((16, *SHAPE), "f4"))
    found = calibrate(workload.model, workload.graph, [samples], SpaceDefinition(), tmp_path)
    assert workload.graph.producer.keys() - found.scales.keys() == {masked}
