"""`check` on the models for which published builds contradict the published limits."""

import numpy as np
import pytest
from onnx import numpy_helper

import dlasplit
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.boards import Scripted
from tests.support.commands import call
from tests.support.models import save

XAVIER = "sim:agx-xavier"
MEAN, STD = np.reshape([120.0, 115, 100], (3, 1, 1)), np.reshape([60.0, 55, 57], (3, 1, 1))


def messages(check):
    """The message of each caution, by the nodes that it names."""
    return {caution.layers: caution.message for caution in check.cautions}


@pytest.mark.parametrize("board", [XAVIER, "sim:xavier-nx"])
def test_twelve_pieces_all_stay_on_xavier(tmp_path, board):
    net = OnnxBuilder()
    x = net.input("x", 1, 8, 16, 16)
    for _ in range(11):
        x = net.op("Softplus", net.conv(x, 8, 3))
    found = dlasplit.check(save(net.model(net.conv(x, 8, 3)), tmp_path), board=board)
    assert (found.dla_subgraphs, found.max_subgraphs, found.cautions) == (12, 16, ())


@pytest.fixture
def pow_div_by_number(tmp_path):
    net = OnnxBuilder()
    x = net.op("Pow", net.conv(net.input("x", 1, 8, 16, 16), 8, 3), net.constant(2.0))
    x = net.op("Div", net.conv(x, 8, 3), net.constant(1.5))
    return save(net.model(net.conv(x, 8, 3)), tmp_path)


def test_pow_and_div_by_a_number_fall_back_and_can_become_a_mul(pow_div_by_number):
    found = dlasplit.check(pow_div_by_number, board="sim:agx-orin@10.3")
    refused = {layer.name: layer for layer in found.layers if not layer.dla}
    assert (list(refused), found.dla_subgraphs) == (["/Pow", "/Div"], 3)
    for layer in refused.values():
        assert "fall back to the GPU in FP16" in layer.reason and "INT8 is unknown" in layer.reason
        assert "as a Mul" in layer.fix
    assert refused["/Div"].rewrite == "division"


def test_a_board_that_accepts_pow_and_div_is_believed_with_a_caution(pow_div_by_number):
    found = dlasplit.check(pow_div_by_number, board=Scripted(refusals={}))
    assert all(layer.dla for layer in found.layers)
    assert "reported to fall back" in messages(found)["/Pow", "/Div"]


def input_mean(folder, kernel=3):
    net = OnnxBuilder()
    x = net.op("Transpose", net.input("x", 1, 32, 32, 3), perm=[0, 3, 1, 2])
    x = net.op("Div", net.op("Sub", x, net.constant(MEAN[None])), net.constant(STD[None]))
    net.channels[x] = 3
    return save(net.model(net.conv(x, 8, kernel)), folder)


def test_a_mean_at_the_input_may_fall_back_on_xavier_alone(tmp_path):
    on_xavier = messages(dlasplit.check(input_mean(tmp_path), board=XAVIER))
    assert "may fall back" in on_xavier["/Sub",] and "one report" in on_xavier["/Sub",]
    assert "can be folded away" in on_xavier["/Sub", "/Div"]
    on_orin = messages(dlasplit.check(input_mean(tmp_path), board="sim:agx-orin"))
    assert list(on_orin) == [("/Sub", "/Div")]


@pytest.mark.parametrize("kernel", [1, 3])
def test_the_rewrite_that_is_named_folds_a_mean_away(tmp_path, kernel):
    model = input_mean(tmp_path, kernel)
    assert "(normalization)" in messages(dlasplit.check(model, board=XAVIER))["/Sub", "/Div"]
    after = dlasplit.rewrite(model, tmp_path / "folded.onnx", board=XAVIER).after
    assert not after.cautions and not {"Sub", "Div"} & {layer.op for layer in after.layers}


@pytest.mark.parametrize(("shape", "fits_weights"), [((3,), True), ((3, 1), False)])
def test_only_a_scale_by_channel_is_folded_into_weights(tmp_path, shape, fits_weights):
    net = OnnxBuilder()
    x = net.op("Div", net.input("x", 1, 3, 3, 3), net.constant(STD.reshape(shape)))
    model = net.model(net.conv(net.op("Transpose", x, perm=[0, 3, 1, 2]), 8))
    advice = messages(dlasplit.check(save(model, tmp_path), board=XAVIER))["/Div",]
    assert ("(normalization)" in advice) == fits_weights


def test_a_sub_within_the_network_is_no_normalization(tmp_path):
    net = OnnxBuilder()
    x = net.op("Sub", net.conv(net.input("x", 1, 3, 16, 16), 3), net.constant(MEAN))
    assert dlasplit.check(save(net.model(net.conv(x, 8)), tmp_path), board=XAVIER).cautions == ()


def test_a_qdq_file_is_said_to_be_refused_as_it_is(tmp_path, capfd):
    net = OnnxBuilder()

    def quantized(tensor, scale):
        settings = net.constant(scale), "zero"
        return net.op("DequantizeLinear", net.op("QuantizeLinear", tensor, *settings), *settings)

    x = net.input("x", 1, 8, 16, 16)
    for _ in range(2):
        weights = quantized(net.weights(8, 8, 3, 3), 0.004)
        x = net.op("Relu", net.op("Conv", quantized(x, 0.05), weights, pads=[1] * 4))
    model = net.model(x)
    model.graph.initializer.append(numpy_helper.from_array(np.array(0, np.int8), "zero"))
    ran = call(capfd, "check", save(model, tmp_path), "--board", "sim:agx-orin", "--json")
    (caution,) = ran.json["cautions"]
    assert "The DLA refuses this file as it is" in caution["message"]
    assert "`dlasplit search`" in caution["message"] and "INT8 scales" in caution["message"]
    assert "Caution: The DLA refuses this file as it is" in ran.err


def test_a_file_with_qdq_on_its_weights_alone_is_refused_too(tmp_path):
    net = OnnxBuilder()
    weights = net.op("DequantizeLinear", "packed", net.constant(0.01))
    model = net.model(net.op("Conv", net.input("x", 1, 8, 16, 16), weights))
    packed = numpy_helper.from_array(np.ones((8, 8, 1, 1), np.int8), "packed")
    model.graph.initializer.append(packed)
    (caution,) = dlasplit.check(save(model, tmp_path), board=XAVIER).cautions
    assert "refuses this file as it is" in caution.message and "--calib" in caution.message
