import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.sections import sections
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.exports import graph_of


def relative(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 32, 300]), st.sampled_from([2, 10, 1000]))
def test_on_logits_it_is_the_plain_relative_error(seed, samples, classes):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 3, (samples, classes))
    found = logits + rng.normal(0, 0.1, logits.shape)
    assert drift({"y": found}, {"y": logits}) == pytest.approx(relative(found, logits))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("score", [0.5, 1e-4])
def test_right_boxes_do_not_hide_ruined_scores(channels_last, score):
    rng = np.random.default_rng(0)
    expected = np.concatenate(
        [rng.uniform(0, 640, (2, 4, 900)), rng.uniform(0, score, (2, 80, 900))], 1
    )
    ruined, fine = expected.copy(), expected * rng.normal(1, 0.01, expected.shape)
    ruined[:, 4:] = 0
    expected, ruined, fine = (
        a.transpose(0, 2, 1) if channels_last else a for a in (expected, ruined, fine)
    )
    assert relative(ruined, expected) < 0.01
    assert drift({"y": ruined}, {"y": expected}) == pytest.approx(1)
    assert drift({"y": fine}, {"y": expected}) == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize(
    ("found", "expected", "answer"),
    [
        ([np.nan, 1], [1.0, 1], np.inf),
        ([0.0, 0], [0.0, 0], 0),
        ([0.0, 1], [0.0, 0], 1),
        ([1.0], [1.0, 2], 1),
        ([3, 7, 9, 0], [3, 7, 8, 0], 0.25),
        ([], [], 0),
    ],
)
def test_the_worst_output_counts_whatever_it_holds(found, expected, answer):
    assert drift({"fine": [1.0], "y": found}, {"fine": [1.0], "y": expected}) == answer


def test_a_short_list_of_boxes_is_cut_into_bands_too():
    expected = np.random.default_rng(0).uniform(0, (640, 640, 640, 640, 1), (1, 100, 5))
    assert drift({"y": expected * (1, 1, 1, 1, 0)}, {"y": expected}) == pytest.approx(1)


def test_what_a_concat_joined_is_judged_apart_whatever_its_size():
    net = OnnxBuilder()
    x = net.input("x", 1, 4, 50)
    graph = graph_of(
        net.model(net.op("Transpose", net.concat(x, net.op("Sigmoid", x)), perm=[0, 2, 1]))
    )
    (name,) = graph.outputs
    expected = np.ones((2, 50, 8)) * (*[1] * 4, *[0.1] * 4)
    pair = {name: expected * (*[1] * 4, *[0.7] * 4)}, {name: expected}
    assert drift(*pair) < 0.05 and drift(*pair, sections(graph)) == pytest.approx(0.3)
