"""Where a model's ends are cut off, and that its parts together compute what it did."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dlasplit
from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.ends.cut import narrowest_cut
from dlasplit_spaces.ends.files import write_parts
from dlasplit_spaces.ends.host import Ends
from dlasplit_spaces.rewrites.catalog import REWRITES
from dlasplit_spaces.rewrites.variants import ModelVariant, variants_to_cut
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support import tails
from tests.support.commands import call
from tests.support.models import real_export, save, workload_of
from tests.support.yolo import small_yolo

ORIN = Target("orin", (10, 3))


def joined_error(model, folder):
    """Rewrite and cut a model as a search does. Return its engine's graph, and the parts' error."""
    whole = workload_of(model, folder)
    own, names = ModelVariant(whole.model, whole.graph, {}), [one.name for one in REWRITES]
    variant = next(variants_to_cut(own, names, folder, for_dla_only=True))
    cut = narrowest_cut(variant.graph, refusals(variant.graph, ORIN))
    assert not cut.obstacles
    engine, before, after = write_parts(variant.model, variant.graph, cut, folder / "engine.onnx")
    rng, ends = np.random.default_rng(0), Ends(before, after, engine, whole.graph.outputs)
    batch = {n: rng.random(whole.graph.tensors[n].shape, np.float32) for n in whole.graph.inputs}
    (of_engine,) = run_on_host(folder / "engine.onnx", [ends.engine_inputs(batch)])
    (expected,) = run_on_host(model.SerializeToString(), [batch])
    assert not refusals(engine, ORIN)
    return engine, drift(ends.outputs(batch, of_engine), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["resnet50", "mobilenet_v2", "efficientnet_b0", "lraspp", "yolov5s", "yolov8n"]
)
def test_real_exports_leave_the_gpu_alone_and_compute_the_same(name, tmp_path):
    assert joined_error(real_export(name), tmp_path)[1] < 1e-4


@pytest.mark.parametrize("make", [tails.with_nms, tails.with_argmax])
def test_post_processing_goes_to_the_host(make, tmp_path):
    assert joined_error(make(), tmp_path)[1] < 1e-4


def test_both_ends_of_a_detector_are_cut(tmp_path):
    engine, error = joined_error(small_yolo(is_channels_last=True), tmp_path)
    assert error < 1e-4 and {node.op for node in engine.nodes} == {"Conv", "Relu"}


STEPS = {"pool": 1 / 4, "upsample": 4, "relu": 1}


@given(st.lists(st.sampled_from(list(STEPS)), max_size=4))
def test_the_cut_is_at_the_smallest_tensor_before_a_refused_node(tmp_path_factory, steps):
    net = OnnxBuilder()
    tensors = [net.conv(net.input("x", 1, 8, 32, 32), 8, 3)]
    for step in steps:
        x = tensors[-1]
        made = {"pool": lambda x: net.max_pool(x, 1, 2), "upsample": net.upsample}
        tensors.append(made[step](x) if step in made else net.op("Relu", x))
    graph = workload_of(net.model(net.op("Erf", tensors[-1])), tmp_path_factory.mktemp("cut")).graph
    sizes = np.cumprod([1, *(STEPS[step] for step in steps)]).tolist()
    cut = narrowest_cut(graph, {"/Erf": refusals(graph, ORIN)["/Erf"]})
    assert len(cut.after) == 1 + sizes[::-1].index(min(sizes)) and not cut.before


def with_erf_inside():
    net = OnnxBuilder()
    x = net.input("images", 1, 8, 16, 16)
    for _ in range(4):
        x = net.op("Erf", net.conv(x, 8, 3))
    return net.model(x)


def test_check_lists_every_layer_in_the_way_and_exits_3(capfd, tmp_path):
    model = save(with_erf_inside(), tmp_path)
    (cause,) = dlasplit.check(model, dla_only=True).dla_only.obstacles
    assert cause.layers == ("/Erf", "/Erf_1", "/Erf_2") and "GPU" not in cause.fix
    done = call(capfd, "check", model, "--dla-only", "--html", tmp_path / "page.html")
    assert done.status == 3 and "/Erf, /Erf_1, /Erf_2" in done.out
    assert "cannot run it alone" in (tmp_path / "page.html").read_text()
    assert call(capfd, "check", model).status == 0


def test_a_search_says_the_same_before_any_build(capfd, tmp_path):
    words = "--study", tmp_path / "study", "--board", "sim:agx-orin", "--timing-only"
    done = call(capfd, "search", save(with_erf_inside(), tmp_path), *words, "--dla-only")
    assert done.status == 3 and "/Erf, /Erf_1, /Erf_2" in " ".join(done.err.split())


def test_check_names_the_tensors_of_the_engine(capfd, tmp_path):
    model = save(small_yolo(), tmp_path)
    found = dlasplit.check(model, dla_only=True).dla_only
    assert found.is_possible and not found.before
    assert sorted(found.outputs.values()) == [(1, c, n, n) for c in (3, 16) for n in (8, 16)]
    assert call(capfd, "check", model, "--dla-only").status == 0


def test_a_transpose_goes_with_the_end_before_it(tmp_path):
    net = OnnxBuilder()
    x = net.op("Transpose", net.op("Erf", net.input("x", 1, 8, 8, 3)), perm=[0, 3, 1, 2])
    engine, _ = joined_error(net.model(net.op("Conv", x, net.weights(4, 3, 1, 1))), tmp_path)
    assert [engine.tensors[name].shape for name in engine.inputs] == [(1, 3, 8, 8)]


@pytest.mark.parametrize(("kernel", "ops"), [(1, ["Conv"]), (3, ["BatchNormalization", "Conv"])])
def test_a_mean_leaves_no_constant_layer_behind(tmp_path, kernel, ops):
    net = OnnxBuilder()
    x = net.op("Sub", net.input("x", 1, 3, 8, 8), net.constant(np.full((1, 3, 1, 1), 0.5)))
    engine, error = joined_error(net.model(net.conv(x, 4, kernel)), tmp_path)
    assert [node.op for node in engine.nodes] == ops and error < 1e-4
