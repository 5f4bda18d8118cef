"""The random boards measure their true costs, which do not add up, and the reference is right."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from dlasplit.figures import figures_of
from dlasplit.goal import Goal
from dlasplit_spaces.graph.partition import crossings, dla_subgraphs
from dlasplit_spaces.plan import CHOICES, Choice
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.exports import graph_of
from tests.support.models import classifier
from tests.support.search.boards import NOISE
from tests.support.search.random_boards.board import RandomBoard
from tests.support.search.random_boards.effects import EFFECTS, HiddenWaits
from tests.support.search.random_boards.models import MODELS
from tests.support.search.random_boards.problems import problems
from tests.support.search.random_boards.reference import best_known
from tests.support.search.random_boards.wiring import look_up

GPU, DLA = Choice("gpu", "int8"), Choice("dla", "int8")


@cache
def made(name):
    return graph_of(MODELS[name]())


@cache
def tiny():
    """Return eight groups with a branch, and with enough arithmetic that the DLA frees the GPU."""
    net = OnnxBuilder()
    x = net.conv(net.conv(net.input("images", 1, 3, 128, 128), 96, 5, stride=2), 128, 3)
    x = net.concat(net.conv(x, 64, 5), net.conv(net.max_pool(x, 3, stride=1), 64, 1))
    return graph_of(net.model(net.conv(net.conv(x, 192, 3, stride=2), 48, 3)))


def random_plans(board, count):
    """Return plans whose choice changes at about every fourth group, as columns."""
    rng, shape = np.random.default_rng(0), (board.wiring.count, count)
    stretches = np.cumsum(rng.random(shape) < 0.25, axis=0) - 1
    wanted = np.take_along_axis(rng.integers(1, len(CHOICES), shape), stretches, axis=0)
    return look_up(board.wiring.nearest, wanted)


def misfit(board):
    """Return the typical relative error of the best sum of layers, copies and launches."""
    engines = board.engines(random_plans(board, 1000))
    choices, wiring = engines.placements.choices, board.wiring
    pairs = choices[wiring.writers] * len(CHOICES) + choices[wiring.readers]
    terms = [engines.choices == choice for choice in range(len(CHOICES))]
    terms += [(pairs == pair) & (engines.copy_ms > 0) for pair in np.unique(pairs)]
    counts = np.vstack([*terms, engines.subgraphs]).T.astype(float)
    counts, ms = counts[:, counts.any(axis=0)], engines.outcomes().latency_ms
    return np.std(counts @ np.linalg.lstsq(counts, ms, rcond=None)[0] / ms)


@pytest.mark.parametrize("seed", range(8))
def test_a_measurement_agrees_with_the_truth(graph, seed):
    board = RandomBoard(graph, seed)
    asked = random_plans(board, 6)
    together = board.engines(asked).outcomes()
    for number, plan in enumerate(map(board.wiring.plan, asked.T)):
        true, measurement = board.truth(plan), board.measure(plan, number)
        figures = figures_of(graph, plan, measurement)
        assert true.latency_ms == pytest.approx(together.latency_ms[number])
        assert figures.latency_ms == pytest.approx(true.latency_ms, rel=4 * NOISE)
        assert figures.gpu_ms == pytest.approx(true.gpu_ms, rel=0.12)
        assert figures.transfer_ms == pytest.approx(true.transfer_ms, rel=0.2)
        assert figures.dla_share == pytest.approx(board.dla_share(plan))

        on_dla = {name for name, choice in measurement.placement.items() if choice.device == "dla"}
        assert sorted(itertools.chain(*measurement.subgraphs)) == sorted(on_dla)
        assert len(measurement.subgraphs) >= len(dla_subgraphs(graph, on_dla))
        copied = {row.tensor for row in measurement.profile if row.kind == "transfer"}
        assert copied == {crossing.tensor for crossing in crossings(graph, on_dla)}


def test_the_rows_leave_out_what_is_hidden(graph):
    board = RandomBoard(graph, 0)
    plan, board.effects = board.space.automatic_plan(DLA), ()
    before = board.measure(plan, 0)
    board.effects = (HiddenWaits(np.random.default_rng(0), board.wiring),)
    after = board.measure(plan, 0)
    assert after.profile == before.profile
    assert after.timing.median_ms > 1.01 * before.timing.median_ms


@pytest.mark.parametrize("kind", EFFECTS)
def test_each_effect_changes_the_latency(kind):
    board = RandomBoard(made("regnet_y"), 0)
    asked, board.effects = random_plans(board, 50), ()
    plain = board.engines(asked).outcomes().latency_ms
    board.effects = (kind(np.random.default_rng(0), board.wiring),)
    assert np.abs(board.engines(asked).outcomes().latency_ms / plain - 1).max() > 0.005


@pytest.mark.parametrize("seed", range(8))
def test_costs_add_up_only_without_the_effects(seed):
    board = RandomBoard(graph_of(classifier(blocks=6)), seed)
    assert misfit(board) > 0.001
    board.effects = ()
    assert misfit(board) < 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_the_fallback_keeps_the_cap_on_subgraphs(seed):
    board = RandomBoard(made("regnet_y"), seed)
    assert len(dla_subgraphs(board.space.graph, board.space.dla_nodes)) > 16
    assert len(board.measure(board.space.automatic_plan(DLA), 0).subgraphs) == 16


def test_the_builder_refuses_layers_that_the_probe_accepts(graph):
    board = next(b for seed in range(9) if (b := RandomBoard(graph, seed)).quirks.refused)
    placement = board.measure(board.space.automatic_plan(DLA), 0).placement
    for name in (board.space.groups[group].name for group in board.quirks.refused):
        assert name not in board.probe.refusals
        assert placement[name].device == "gpu"


@pytest.mark.parametrize("name", MODELS)
def test_the_made_models_are_of_a_middling_size(name):
    assert 40 <= RandomBoard(made(name), 0).wiring.count <= 150


@pytest.mark.parametrize("seed", range(4))
def test_the_reference_equals_brute_force_on_a_tiny_model(seed):
    board = RandomBoard(tiny(), seed)
    options = [sorted(set(row[1:])) for row in board.wiring.nearest]
    true = board.engines(np.array(list(itertools.product(*options))).T).outcomes()
    by_share, by_limit = problems(board)

    plan = best_known(board, by_share, effort=0.4)
    least = true.latency_ms[true.dla_share >= by_share.min_dla_share].min()
    assert board.truth(plan).latency_ms == pytest.approx(least)

    # Unless it is also the fastest, only the noise rules out the least GPU time at the last limit.
    most = max(true.latency_ms[true.gpu_ms.argmin()], 1.02 * true.latency_ms.min())
    for limit in (by_limit.max_latency_ms, 0.9 * most + 0.1 * true.latency_ms.min(), 1.001 * most):
        plan = best_known(board, replace(by_limit, max_latency_ms=limit), effort=0.4)
        least = true.gpu_ms[true.latency_ms * (1 + NOISE) <= limit].min()
        assert board.truth(plan).gpu_ms == pytest.approx(least)


def test_the_reference_says_when_no_plan_keeps_the_limits(graph):
    with pytest.raises(ValueError, match="No plan was found"):
        best_known(RandomBoard(graph, 0), Goal(max_latency_ms=0.001), effort=0.05)
