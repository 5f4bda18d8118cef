"""Each rewrite over random shapes and attributes, against the whole original model."""

import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dlasplit
from dlasplit_spaces.calibration.scales import derived
from dlasplit_spaces.dla import known_build_failures
from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.rewrites import channels
from dlasplit_spaces.rewrites.apply import rewrite_model
from dlasplit_spaces.rewrites.catalog import REWRITES, USUAL_REWRITES, Rewrite
from dlasplit_spaces.rewrites.patch import Patch
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.commands import call
from tests.support.models import real_export, save
from tests.support.yolo import decoded

few = settings(max_examples=12)
small = st.integers(1, 4)
activations = st.sampled_from([None, "Relu", "Sigmoid", "silu", "HardSwish"])


def activated(net, x, how):
    return net.silu(x) if how == "silu" else net.op(how, x) if how else x


def rewritten(shape, build, name, rewrites=USUAL_REWRITES):
    """Asserts that `name` applies, and that the model computes what it did. Gives its graph."""
    net = OnnxBuilder()
    results = build(net, net.input("x", *shape))
    with tempfile.TemporaryDirectory() as folder:
        source = save(net.model(*([results] if isinstance(results, str) else results)), folder)
        target = Path(folder, "new.onnx")
        before = prepare(source, target)
        after, applied = rewrite_model(target, before, rewrites)
        x = np.random.default_rng(1).normal(0, 2, shape).astype(np.float32)
        old, new = (
            onnxruntime.InferenceSession(path).run(None, {"x": x}) for path in (source, target)
        )
    assert name in {record.rewrite for record in applied}
    assert (after.inputs, after.outputs) == (before.inputs, before.outputs)
    for expected, found in zip(old, new, strict=True):
        assert found.shape == expected.shape
        assert np.linalg.norm(found - expected) <= 1e-4 * np.linalg.norm(expected)
    return after


def off_dla(graph):
    return {graph.named[name].op for name in refusals(graph, Target("xavier", (8, 5)))}


@few
@given(small, st.integers(1, 130), st.integers(1, 70), st.sampled_from([None, 0, 1]))
def test_global_pool(batch, height, width, keepdims):
    def build(net, x):
        if keepdims is None:
            return net.op("GlobalAveragePool", x)
        return net.op("ReduceMean", x, axes=[-1, 2], keepdims=keepdims)

    assert off_dla(rewritten((batch, 3, height, width), build, "global-pool")) <= {"Flatten"}


@few
@given(
    st.integers(9, 40), st.integers(1, 40), st.sampled_from(["pool", "one", "two"]), st.booleans()
)
def test_other_ways_to_write_a_mean(height, width, how, rows_first):
    def build(net, x):
        if how == "pool":
            return net.op("AveragePool", x, kernel_shape=[height, width])
        x = net.op("ReduceMean", x, axes=[2 if rows_first else 3], keepdims=int(how == "one"))
        return x if how == "one" else net.op("ReduceMean", x, axes=[-1], keepdims=0)

    assert off_dla(rewritten((2, 3, height, width), build, "global-pool")) <= {"Flatten"}


@few
@given(small, activations, st.sampled_from([1, -1]))
def test_a_classifiers_last_activations_come_before_its_flatten(batch, activation, axis):
    def build(net, x):
        x = activated(net, net.dense(net.op("Flatten", x), 6), activation)
        return net.op("Softmax", x, axis=axis)

    ops = [node.op for node in rewritten((batch, 5, 1, 1), build, "dense").nodes]
    assert ops[-2:] == ["Softmax", "Flatten"] and ops.count("Flatten") == 1


@few
@given(st.sampled_from(["SAME_UPPER", "SAME_LOWER"]), st.integers(3, 6), st.integers(1, 2))
def test_padding_that_is_only_implied(mode, kernel, stride):
    window = {"auto_pad": mode, "strides": [stride] * 2}
    for name, build in {
        "max-pool": lambda net, x: net.op(
            "MaxPool", x, kernel_shape=[kernel + 6, 9], auto_pad=mode
        ),
        "deconvolution": lambda net, x: net.op(
            "ConvTranspose", x, net.weights(3, 4, kernel, kernel), **window
        ),
        "conv-split": lambda net, x: net.split(
            net.op("Conv", x, net.weights(4, 3, kernel, kernel), **window), [1, 3]
        ),
    }.items():
        assert not off_dla(rewritten((1, 3, 12, 13), build, name))


@few
@given(small, small, small, activations, st.booleans(), st.floats(0.5, 2, width=32))
def test_dense(batch, height, width, activation, is_gemm, alpha):
    def build(net, x):
        x, size = net.op("Flatten", x), 5 * height * width
        if is_gemm:
            x = net.op("Gemm", x, net.weights(size, 7), net.weights(1, 7), alpha=alpha, beta=2.0)
        else:
            x = net.op("Add", net.op("MatMul", x, net.weights(size, 7)), net.weights(7))
        return net.op("Gemm", activated(net, x, activation), net.weights(3, 7), transB=1)

    ops = [node.op for node in rewritten((batch, 5, height, width), build, "dense").nodes]
    assert (ops.count("Conv"), ops.count("Flatten"), ops[-1]) == (2, 1, "Flatten")


def test_a_classifier_with_a_hard_swish_between_dense_layers_stays_in_4d():
    def build(net, x):
        x = net.dense(net.op("Flatten", net.op("GlobalAveragePool", x)), 8)
        return net.dense(net.op("HardSwish", x), 4)

    assert off_dla(rewritten((1, 16, 7, 7), build, "dense")) == {"Flatten"}


def test_a_squeeze_and_excite_block_of_dense_layers_stays_on_the_dla():
    def build(net, x):
        y = net.op("Relu", net.dense(net.op("Flatten", net.op("GlobalAveragePool", x)), 4))
        return net.op("Mul", x, net.reshape(net.op("HardSigmoid", net.dense(y, 16)), 2, 16, 1, 1))

    assert not off_dla(rewritten((2, 16, 14, 14), build, "dense"))


@few
@given(st.floats(0.125, 2, width=32), st.floats(-1, 1, width=32))
def test_hard_activation(alpha, beta):
    def build(net, x):
        return net.op("HardSwish", x), net.op("HardSigmoid", x, alpha=alpha, beta=beta)

    assert not off_dla(rewritten((1, 3, 9, 9), build, "hard-activation"))


@few
@given(st.lists(st.floats(0.01, 300) | st.floats(-300, -0.01), min_size=3, max_size=3))
def test_division(divisors):
    def build(net, x):
        return net.op("Div", x, net.constant(np.reshape(divisors, (1, 3, 1, 1))))

    assert not off_dla(rewritten((1, 3, 4, 4), build, "division"))


@few
@given(st.integers(9, 25), st.integers(1, 25), st.data())
def test_max_pool(rows, columns, data):
    pads = [data.draw(st.integers(0, size - 1)) for size in (rows, columns) * 2]

    def build(net, x):
        return net.op("MaxPool", x, kernel_shape=[rows, columns], pads=pads)

    assert not off_dla(rewritten((1, 2, 26, 29), build, "max-pool"))


@few
@given(st.permutations([(0, 0), (1, 0), (0, 1), (1, 1)]), small, st.integers(1, 2), st.booleans())
def test_focus(offsets, kernel, stride, in_one_slice):
    def pick(net, x, starts, axes):
        given = (starts, [2**62] * len(axes), axes, [2] * len(axes))
        return net.op("Slice", x, *map(net.constant, given))

    def build(net, x):
        parts = [
            pick(net, x, [a, b], [2, 3])
            if in_one_slice
            else pick(net, pick(net, x, [a], [2]), [b], [-1])
            for a, b in offsets
        ]
        return net.conv(net.concat(*parts), 6, kernel, stride)

    assert [node.op for node in rewritten((1, 3, 12, 16), build, "focus").nodes] == ["Conv"]


@few
@given(st.lists(small, min_size=2, max_size=3), activations, small)
def test_conv_split(sizes, activation, kernel):
    def build(net, x):
        return net.split(activated(net, net.conv(x, sum(sizes), kernel), activation), sizes)

    assert "Split" not in {node.op for node in rewritten((1, 3, 8, 8), build, "conv-split").nodes}


@few
@given(
    st.integers(3, 5),
    st.integers(1, 3),
    st.lists(st.integers(0, 2), min_size=3, max_size=3),
    st.data(),
)
def test_deconvolution(kernel, stride, pads, data):
    extra = [data.draw(st.integers(0, stride - 1)) for _ in range(2)]

    def build(net, x):
        window = {"strides": [stride] * 2, "pads": [1, *pads], "output_padding": extra}
        return net.op(
            "ConvTranspose", x, net.weights(3, 4, kernel, kernel), net.weights(4), **window
        )

    assert not off_dla(rewritten((1, 3, 6, 7), build, "deconvolution"))


@settings(max_examples=5)
@given(st.integers(180, 230), st.sampled_from([1, 2, 5]))
def test_oversized_conv(tens, groups):
    def build(net, x):
        return net.conv(x, 10, 3, groups=groups)

    assert not off_dla(rewritten((1, 10 * tens, 3, 100), build, "oversized-conv"))


@few
@given(st.sampled_from([3, 6, 24]), st.integers(2, 4), activations, st.integers(1, 2))
def test_groups(width, groups, activation, stride):
    def build(net, x):
        x = activated(net, net.conv(x, width * groups), activation)
        return net.conv(
            activated(net, net.conv(x, width * groups, 3, stride, groups), activation), 5
        )

    graph = rewritten((1, 4, 6, 6), build, "groups")
    (grouped,) = (node for node in graph.nodes if node.attributes.get("group", 1) > 1)
    assert graph.tensors[grouped.inputs[1]].shape[1] == {3: 4, 6: 8, 24: 32}[width]


def ops_of(graph):
    return [node.op for node in graph.nodes]


def by_channel(net, x, steps, channels=3):
    """Apply each operator in turn, with a constant for each channel on its left or its right."""
    for number, (op, is_left) in enumerate(steps):
        constant = net.constant(np.linspace(0.5, 2 + number, channels).reshape(1, -1, 1, 1))
        x = net.op(op, constant, x) if is_left and op != "Div" else net.op(op, x, constant)
    net.channels[x] = channels
    return x


def chains_of(*ops):
    return st.lists(st.tuples(st.sampled_from(ops), st.booleans()), min_size=1, max_size=3)


@few
@given(chains_of("Add", "Sub", "Mul", "Div"), small, small, st.sampled_from([1, 3]), st.data())
def test_normalization(steps, kernel, stride, groups, data):
    pads = data.draw(st.lists(st.integers(0, kernel - 1), min_size=4, max_size=4))
    window = {"pads": pads, "strides": [stride, 1], "dilations": [1, 2], "group": groups}

    def build(net, x):
        weights = net.weights(6, 3 // groups, kernel, kernel)
        return net.op("Conv", by_channel(net, x, steps), weights, **window)

    ops = ops_of(rewritten((2, 3, 11, 13), build, "normalization"))
    assert ops == ["Conv"] or (ops == ["Conv", "Add"] and any(pads))


@few
@given(chains_of("Add", "Sub", "Mul"), small)
def test_scale(steps, channels):
    def build(net, x):
        return by_channel(net, net.op("Relu", x), steps, channels)

    graph = rewritten((2, channels, 5, 4), build, "scale", REWRITES)
    assert ops_of(graph) == ["Relu", "BatchNormalization"]


@few
@given(st.lists(small, min_size=1, max_size=4), st.sampled_from([2.0, [2.0]]))
def test_square(shape, exponent):
    graph = rewritten(shape, lambda net, x: net.op("Pow", x, net.constant(exponent)), "square")
    assert ops_of(graph) == ["Mul"]


@few
@given(
    st.sampled_from(["ReduceMean", "ReduceSum"]),
    st.sampled_from([[1], [-3], [1, 2], [3, 1, 2]]),
    st.integers(0, 1),
    st.integers(2, 40),
)
def test_channel_mean(op, axes, keepdims, channels):
    def build(net, x):
        if op == "ReduceSum":
            return net.op(op, x, net.constant(axes), keepdims=keepdims)
        return net.op(op, x, axes=axes, keepdims=keepdims)

    ops = ops_of(rewritten((2, channels, 6, 5), build, "channel-mean"))
    assert ops[0] == "Conv" and (ops == ["Conv"] or axes[1:] or not keepdims)


@few
@given(st.lists(st.tuples(st.integers(1, 9), activations), min_size=1, max_size=3), st.booleans())
def test_linear(layers, is_between_transposes):
    def build(net, x):
        width = 5
        x = net.op("Transpose", x, perm=[0, 2, 3, 1]) if is_between_transposes else x
        for features, activation in layers:
            x = net.op("MatMul", x, net.weights(width, features))
            x = activated(net, net.op("Add", x, net.weights(features)), activation)
            x, width = net.op("Mul", x, net.weights(features)), features
        return net.op("Transpose", x, perm=[0, 3, 1, 2]) if is_between_transposes else x

    ops = ops_of(rewritten((2, 5, 3, 5), build, "linear"))
    assert ops.count("Conv") == len(layers)
    assert ops.count("Transpose") == (0 if is_between_transposes else 2)


@few
@given(st.lists(small, min_size=2, max_size=3), activations, st.floats(0.001, 1))
def test_conv_split_with_a_batch_norm(sizes, activation, epsilon):
    def build(net, x):
        numbers = (net.constant(np.linspace(0.5, n, sum(sizes))) for n in range(1, 5))
        y = net.op("BatchNormalization", net.conv(x, sum(sizes), 3), *numbers, epsilon=epsilon)
        return net.split(activated(net, y, activation), sizes)

    ops = ops_of(rewritten((1, 3, 6, 6), build, "conv-split"))
    assert ops.count("Conv") == len(sizes) and not {"Split", "BatchNormalization"} & set(ops)


@settings(max_examples=5)
@given(st.integers(8193, 20000), activations)
def test_wide_conv(filters, activation):
    def build(net, x):
        return net.conv(activated(net, net.conv(x, filters), activation), 4)

    graph = rewritten((1, 3, 2, 2), build, "wide-conv")
    assert max(graph.tensors[name].shape[1] for name in graph.producer) <= 8192


@few
@given(st.sampled_from([1, 2, 6]), st.integers(2, 6), st.integers(1, 2))
def test_large_conv(groups, parts, stride):
    def build(net, x):
        return net.conv(x, 12, 3, stride, groups)

    most = 12 * 24 // groups * 9 * (8 // stride) ** 2 // min(parts, groups if groups > 1 else 6) + 1
    with (
        mock.patch.object(known_build_failures, "LARGE_MACS", most),
        mock.patch.object(channels, "LARGE_MACS", most),
    ):
        graph = rewritten((1, 24, 8, 8), build, "large-conv", REWRITES)
    assert max(node.macs for node in graph.nodes) < most


@few
@given(st.integers(1, 2), st.integers(2, 3), small, st.integers(2, 5), small)
def test_yolo_decode(batch, levels, classes, bins, width):
    sizes = [(8 >> level, 4 * width >> level) for level in range(levels)]

    def build(net, x):
        maps = [x]
        for _ in sizes[1:]:
            maps.append(net.conv(maps[-1], 3, 3, stride=2))
        return decoded(net, maps, sizes, batch=batch, classes=classes, bins=bins)

    graph = rewritten((batch, 3, *sizes[0]), build, "yolo-decode")
    flat = [node.op for node in graph.nodes if len(graph.tensors[node.outputs[0]].shape) != 4]
    assert set(flat) <= {"Reshape", "Concat"} and flat.count("Reshape") == levels


def two_levels(net, x):
    return decoded(net, [x, net.conv(x, 3, 3, stride=2)], [(8, 8), (4, 4)])


def test_a_head_may_end_transposed_and_stand_beside_a_node_without_inputs():
    def build(net, x):
        ones = net.op("RandomUniformLike", x, low=1.0, high=1.0)
        net._nodes[-1].op_type = "RandomUniform"
        net._nodes[-1].attribute.append(onnx.helper.make_attribute("shape", [1, 3, 8, 8]))
        del net._nodes[-1].input[:]
        return net.op("Transpose", two_levels(net, net.op("Mul", x, ones)), perm=[0, 2, 1])

    assert ops_of(rewritten((1, 3, 8, 8), build, "yolo-decode"))[-2:] == ["Concat", "Transpose"]


def linear_layers(net, x):
    x = net.op("MatMul", net.op("Transpose", x, perm=[0, 2, 3, 1]), net.weights(3, 4))
    return net.op("MatMul", net.op("Tanh", x), net.weights(4, 4))


@pytest.mark.parametrize("build", [two_levels, linear_layers])
def test_scales_from_a_cache_cover_the_new_tensors_too(build, tmp_path):
    net = OnnxBuilder()
    source = save(net.model(build(net, net.input("x", 1, 3, 8, 8))), tmp_path)
    before = prepare(source, target := tmp_path / "new.onnx")
    after, _ = rewrite_model(target, replace(before, scales=dict.fromkeys(before.readers, 0.1)))
    assert after.nodes != before.nodes
    assert derived(after, after.scales).keys() >= after.producer.keys()


def test_an_fp16_model_is_rewritten_though_its_new_constants_are_rounded(tmp_path):
    text = """<ir_version: 8, opset_import: ["": 17]> g (float16[1,24,13,13] x) => (float16 y) {
        mean = ReduceMean<axes=[1]>(x)  y = GlobalAveragePool(mean) }"""
    model = onnx.parser.parse_model(text)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    before = prepare(save(model, tmp_path), target := tmp_path / "new.onnx")
    assert not off_dla(rewrite_model(target, before)[0])


def test_a_wrong_rewrite_is_refused_though_the_models_output_would_hide_it(tmp_path, caplog):
    def wrong(view, node):
        patch = Patch(view, [node])
        patch.op("Abs", node.inputs[0], out=node.outputs[0])
        return patch if node.op == "Neg" else None

    net = OnnxBuilder()
    y = net.op("Neg", net.input("x", 1, 4))
    graph = prepare(save(net.model(net.op("Mul", y, y)), tmp_path), tmp_path / "m.onnx")
    assert rewrite_model(tmp_path / "m.onnx", graph, [Rewrite("wrong", wrong)]) == (graph, [])
    assert "wrong is not exact" in caplog.text


def test_the_command_writes_the_model_that_check_promised(capfd, model, tmp_path):
    promised = {name for cause in dlasplit.check(model).causes for name in cause.rewrites}
    ran = call(capfd, "rewrite", model, "--out", tmp_path / "new.onnx", "--json")
    assert {step["rewrite"] for step in ran.json["steps"]} == promised == {"global-pool", "dense"}
    onnx.checker.check_model(tmp_path / "new.onnx", full_check=True)
    assert dlasplit.check(tmp_path / "new.onnx").dla_subgraphs == 1
    assert dlasplit.rewrite(model, tmp_path / "new.onnx", skip=["dense"]).after.dla_subgraphs == 2
    assert dlasplit.rewrite(model, tmp_path / "new.onnx", skip=["all"]).steps == ()
    for flags in (("--out", model), ("--out", tmp_path / "b.onnx", "--skip", "dens")):
        assert call(capfd, "rewrite", model, *flags).status == 2


@pytest.mark.parametrize(("width", "cure"), [(80, "division"), (8400, None)])
def test_check_names_no_rewrite_whose_result_is_refused_too(width, cure, tmp_path):
    net = OnnxBuilder()
    model = net.model(net.op("Div", net.input("x", 1, 4, 1, width), net.weights(1)))
    (layer,) = dlasplit.check(save(model, tmp_path), board="sim:agx-xavier").layers
    assert (layer.dla, layer.rewrite) == (False, cure)


def test_check_names_no_rewrite_that_only_moves_a_cut(tmp_path):
    net = OnnxBuilder()
    y = net.dense(net.op("Flatten", net.input("x", 1, 4, 1, 1)), 3)
    model = net.model(net.op("Add", y, net.input("z", 1, 3)))
    layers = dlasplit.check(save(model, tmp_path)).layers
    assert (layers[0].dla, layers[-1].dla, layers[0].rewrite) == (False, True, None)


def test_check_names_a_rewrite_that_another_opens_the_way_for(tmp_path):
    net = OnnxBuilder()
    x = net.op("ReduceMean", net.input("x", 1, 4, 9, 9), axes=[2, 3], keepdims=0)
    x = net.op("Sigmoid", net.op("Gemm", x, net.weights(4, 3)))
    model = net.model(net.op("Unsqueeze", x, net.constant([2, 3])))
    layers = dlasplit.check(save(model, tmp_path)).layers
    assert (layers[0].rewrite, layers[-1].rewrite) == ("global-pool", "dense")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2", "regnetx_006", "efficientnet_b0"])
def test_classifiers_become_one_subgraph(name, tmp_path):
    done = dlasplit.rewrite(save(real_export(name), tmp_path), tmp_path / "new.onnx")
    assert done.after.dla_subgraphs == 1 and max(step.error for step in done.steps) < 1e-4
