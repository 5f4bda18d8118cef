from functools import partial

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnxruntime import quantization

from dlasplit import InputError
from dlasplit_spaces.accuracy.batches import joined
from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.accuracy.rounding import RoundedModels
from dlasplit_spaces.calibration.observe import observe
from dlasplit_spaces.calibration.scales import derived, tied_for, unified
from dlasplit_spaces.calibration.sources import calibrate
from dlasplit_spaces.calibration_cache import format_cache
from dlasplit_spaces.plan import Choice
from dlasplit_spaces.samples.records import Sample, Samples
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.models import classifier, save, workload_of

IMAGES = np.random.default_rng(0).standard_normal((8, 1, 3, 16, 16), np.float32)
BATCHES = [{"images": batch} for batch in IMAGES]


def outputs(model):
    return joined(list(run_on_host(model, BATCHES)))


@pytest.fixture
def branching(tmp_path):
    net = OnnxBuilder()
    x = net.input("images", 1, 3, 16, 16)
    a, b, c = (net.conv(x, 8) for _ in range(3))
    joined = net.concat(net.max_pool(net.op("Relu", a), 3, 1), net.op("Add", b, c))
    boxes, scores = net.reshape(joined, 1, 16, -1), net.op("Sigmoid", net.reshape(b, 1, 8, -1))
    return workload_of(net.model(net.concat(boxes, scores)), tmp_path)


def by_node(scales):
    return {
        name.removeprefix("/").removesuffix("_output_0"): value for name, value in scales.items()
    }


def test_tensors_that_the_dla_ties_share_the_widest_range(branching):
    scales = {name: index + 1 for index, name in enumerate(branching.graph.producer)}
    before, after = by_node(scales), by_node(unified(branching.graph, scales))
    assert after["Conv_1"] == after["Conv_2"] == before["Conv_2"]
    assert {after[name] for name in ("Relu", "MaxPool", "Add")} == {before["Concat"]}
    # The last Concat is not the DLA's, so the scores keep their own range.
    assert all(after[name] == before[name] for name in ("Conv", "Sigmoid", "Concat_1"))


def test_a_plan_ties_ranges_only_around_its_nodes_on_the_dla(branching):
    scales = {name: index + 1 for index, name in enumerate(branching.graph.producer)}
    assert tied_for(branching.graph, scales, ()) == scales
    before, after = by_node(scales), by_node(tied_for(branching.graph, scales, ["/Add"]))
    assert after == before | {"Conv_1": before["Conv_2"]}


@settings(max_examples=30, derandomize=True, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_scales_that_are_tied_for_every_plan_stay_as_they_are(branching, data):
    graph = branching.graph
    scales = data.draw(st.dictionaries(st.sampled_from(list(graph.producer)), st.floats(0.01, 9)))
    on_dla = data.draw(st.sets(st.sampled_from(list(graph.named))))
    tied, widest = tied_for(graph, scales, on_dla), unified(graph, scales)
    assert tied_for(graph, widest, on_dla) == widest
    assert all(scales[name] <= tied[name] <= widest[name] for name in scales)


def test_calibration_ties_nothing(branching, tmp_path):
    np.save(tmp_path / "x.npy", IMAGES)
    paths = [tmp_path / "x.npy"]
    found = calibrate(branching.model, branching.graph, paths, SpaceDefinition(), tmp_path)
    assert found.scales != unified(branching.graph, found.scales)


def test_only_ranges_that_follow_are_derived(branching):
    found = by_node(derived(branching.graph, {"/Relu_output_0": 0.5}))
    assert found == {"Conv": 0.5, "Relu": 0.5, "MaxPool": 0.5, "Sigmoid": 1 / 127}
    assert derived(branching.graph, {}) == {}


@pytest.mark.parametrize("calibrator", ["minmax", "percentile"])
def test_scales_come_from_the_samples_that_are_not_kept_for_checking(
    branching, tmp_path, calibrator
):
    sizes = np.arange(1, 9, dtype=np.float32)
    np.save(tmp_path / "x.npy", np.sign(IMAGES) * sizes[:, None, None, None, None])
    definition = SpaceDefinition(calibrator=calibrator)
    found = calibrate(branching.model, branching.graph, [tmp_path / "x.npy"], definition, tmp_path)
    unseen = {batch["images"].max() for batch in found.unseen.batches()}
    assert len(unseen) == 2
    assert found.scales["images"] == pytest.approx(max(set(sizes) - unseen) / 127, rel=0.01)
    assert found.scales.keys() == {"images", *branching.graph.producer}


@pytest.mark.parametrize("shape", [(1, 20, 1, 1), (2, 8, 64, 64)])
def test_the_limit_is_the_percentile_of_all_samples_however_their_ranges_grow(tmp_path, shape):
    net = OnnxBuilder()
    workload = workload_of(net.model(net.op("Neg", net.input("images", *shape))), tmp_path)
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) * 1.3**n for n in range(24)]
    samples = Samples([Sample("", partial(dict, images=array)) for array in arrays])
    peaks, limits = observe(workload.model, ["images", "/Neg_output_0"], samples, "percentile")
    values = np.abs(arrays)
    assert set(peaks.values()) == {values.max()}
    assert set(limits.values()) == {np.percentile(values, 99.999, method="higher")}


def test_a_cache_overrules_the_samples_which_fill_its_gaps(branching, tmp_path):
    np.save(tmp_path / "x.npy", IMAGES)
    (tmp_path / "given").write_text(format_cache({"/Conv_output_0": 0.25}, "8.6"))
    paths = [tmp_path / "x.npy", tmp_path / "given"]
    found = calibrate(branching.model, branching.graph, paths, SpaceDefinition(), tmp_path)
    assert found.scales["/Conv_output_0"] == 0.25 and "images" in found.scales


def test_a_typed_model_rounds_as_its_plan_says(tmp_path):
    net = OnnxBuilder()
    x = net.input("images", 1, 3, 16, 16)
    workload = workload_of(net.model(net.op("Abs", net.op("Mul", x, net.constant(3e4)))), tmp_path)
    rounded = RoundedModels(workload.model, workload.graph, {"images": 0.5, "/Abs_output_0": 100})

    def run(choice):
        model = rounded.of(dict.fromkeys(workload.graph.named, choice))
        onnx.checker.check_model(model, full_check=True)
        return outputs(model.SerializeToString())["/Abs_output_0"]

    x = IMAGES[:, 0]
    assert run(Choice("gpu", "fp32")) == pytest.approx(abs(x) * 3e4)
    assert run(Choice("gpu", "int8")) == pytest.approx(abs(np.rint(x * 2)) * 1.5e4)
    assert run(Choice("dla", "int8")) == pytest.approx(np.where(abs(x) > 0.25, 12700, 0))
    assert np.array_equal(
        np.isinf(run(Choice("gpu", "fp16"))), abs(x.astype(np.float16)) * np.float32(3e4) >= 65520
    )


@pytest.mark.parametrize("opset", [11, 16])
def test_int8_drifts_far_more_than_fp16_in_any_opset(tmp_path, opset):
    model = classifier(size=16)
    model.opset_import[0].version = opset
    workload = workload_of(model, tmp_path)
    np.save(tmp_path / "x.npy", IMAGES)
    scales = calibrate(
        workload.model, workload.graph, [tmp_path / "x.npy"], SpaceDefinition(), tmp_path
    ).scales
    rounded, expected = (
        RoundedModels(workload.model, workload.graph, scales),
        outputs(workload.model),
    )
    fp16, int8 = (
        drift(
            outputs(
                rounded.of(
                    dict.fromkeys(workload.graph.named, Choice("dla", precision))
                ).SerializeToString()
            ),
            expected,
        )
        for precision in ("fp16", "int8")
    )
    assert 1e-5 < fp16 < 1e-3 < int8 < 0.05


class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter(BATCHES)

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize(
    "options",
    [
        {"extra_options": {"ActivationSymmetric": True}, "per_channel": True},
        {
            "extra_options": {
                "ActivationSymmetric": True,
                "AddQDQPairToWeight": True,
                "DedicatedQDQPair": True,
            }
        },
        {"activation_type": quantization.QuantType.QUInt8},  # this takes the ReLUs out
    ],
)
def test_qdq_nodes_give_way_to_scales(tmp_path, options):
    plain = save(classifier(size=16), tmp_path, "plain.onnx")
    quantization.quantize_static(plain, tmp_path / "qdq.onnx", Reader(), **options)
    workload = workload_of(onnx.load(tmp_path / "qdq.onnx"), tmp_path)
    graph = workload.graph
    onnx.checker.check_model(workload.model, full_check=True)
    assert not [node for node in graph.nodes if "uantize" in node.op]
    assert drift(outputs(workload.model), outputs(plain)) < 0.02
    assert 127 * graph.scales["images"] == pytest.approx(abs(IMAGES).max(), rel=0.02)
    assert derived(graph, graph.scales).keys() == {"images", *graph.producer}


@pytest.mark.parametrize("clip", [None, (0, 6), (0, 1), (-1, 1)])
@pytest.mark.parametrize("op", ["Mul", "Concat", "MaxPool"])
def test_an_activation_that_the_quantizer_dropped_comes_back(tmp_path, op, clip):
    net = OnnxBuilder()
    x = net.conv(net.conv(net.input("images", 1, 3, 16, 16), 8), 8)
    x = {
        "Mul": lambda: net.op("Mul", x, net.conv(x, 8)),
        "Concat": lambda: net.concat(x, net.conv(x, 8)),
        "MaxPool": lambda: net.max_pool(x, 1, 1),
    }[op]()
    x = (
        net.op("Clip", x, *(net.constant(float(end)) for end in clip))
        if clip
        else net.op("Relu", x)
    )
    plain = save(net.model(net.conv(x, 8)), tmp_path, "plain.onnx")
    quantization.quantize_static(plain, tmp_path / "qdq.onnx", Reader())
    stripped = workload_of(onnx.load(tmp_path / "qdq.onnx"), tmp_path).model
    assert drift(outputs(stripped), outputs(plain)) < 0.03


def test_a_model_that_computes_in_integers_is_refused(tmp_path):
    plain = save(classifier(size=16), tmp_path, "plain.onnx")
    quantization.quantize_static(
        plain, tmp_path / "q.onnx", Reader(), quantization.QuantFormat.QOperator
    )
    with pytest.raises(InputError, match="works on integers"):
        workload_of(onnx.load(tmp_path / "q.onnx"), tmp_path)
