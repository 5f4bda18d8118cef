"""The solvers and the models of contention, against brute force and the simulator."""

import math
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlasplit.boards import Identity, Probe
from dlasplit.deployment.delays import DelayModel
from dlasplit.deployment.engines import Engine, Slot, key_of, undominated
from dlasplit.deployment.paced import PacedSolver
from dlasplit.deployment.planner import propose
from dlasplit.deployment.rates import RateModel
from dlasplit.deployment.runs import cost_of, lateness_of, ranked
from dlasplit.pages.device_timeline import timeline_of
from dlasplit.study.scenario import Scenario, ScenarioModel
from dlasplit.study.settings import BoardSettings, Budget
from tests.support.search.deployment_lab import run_of


def scenario(objective, **rates):
    return Scenario(
        name="",
        models=tuple(ScenarioModel(name=name, fps=fps) for name, fps in rates.items()),
        objective=objective,
        arrangement="processes",
        board_settings=BoardSettings(board=None),
        budget=Budget(trials=8),
        probe=Probe(identity=Identity(module="", tensorrt=""), dla_cores=2, chip="orin"),
    )


def engine(model, gpu_ms, dla_ms=0, subgraphs=1, trial=0):
    times = {"latency_ms": gpu_ms + dla_ms, "gpu_ms": gpu_ms}
    return Engine(
        model=model, trial=trial, subgraphs=subgraphs * bool(dla_ms), dla_share=0, **times
    )


def front(model, rng):
    gpu_ms, slowdown = rng.uniform(2, 6), rng.uniform(2, 5)
    return [
        engine(model, gpu_ms * (1 - share), slowdown * gpu_ms * share) for share in (0, 0.5, 0.9)
    ]


def every_deployment(engines):
    places = [
        [Slot(one, core) for one in own for core in ((0, 1) if one.subgraphs else [None])]
        for own in engines.values()
    ]
    return list(product(*places))


def test_deployments_that_differ_only_in_the_cores_numbers_are_one():
    a, b = engine("a", 1, 2), engine("b", 1, 2)
    assert key_of([Slot(a, 0), Slot(b, 1)]) == key_of([Slot(a, 1), Slot(b, 0)])
    others = [Slot(a, 0), Slot(b, 0)], [Slot(a, 0)], [Slot(a, 0), Slot(a, 1)], [Slot(a, 0, 2)]
    assert len({key_of(slots) for slots in ([Slot(a, 0), Slot(b, 1)], *others)}) == 5


def test_an_unbuilt_engine_must_be_clearly_better_and_displaces_no_built_one():
    built, slower = engine("a", 1, 2), engine("a", 1, 3)
    alike, better = engine("a", 0.99, 2, trial=None), engine("a", 0.5, 2, trial=None)
    assert undominated([slower, built, alike, better]) == [built, better]


@given(st.integers(0, 10**6))
def test_the_solver_overloads_nothing_and_leaves_out_no_deployment_that_has_room(seed):
    rng, asked = np.random.default_rng(seed), scenario("gpu-time", a=30, b=30, c=15)
    engines = {name: front(name, rng) for name in "abc"}
    engines["a"].append(engine("a", 0.1, 3, subgraphs=16))
    found = PacedSolver(asked, []).solve(engines, math.inf)
    keys = [key_of(found.slots(row)) for row in range(len(found.costs))]
    assert len(set(keys)) == len(keys)
    for slots in every_deployment(engines):
        loadables = (sum(one.subgraphs for one, own, _ in slots if own == core) for core in (0, 1))
        if max(loadables) > 16:
            assert key_of(slots) not in keys
        elif sum(slot.engine.latency_ms for slot in slots) < 25:  # even in turn, all are in time
            load = sum(one.gpu_ms * asked.model(one.model).fps for one, _, _ in slots) / 1000
            assert found.costs[keys.index(key_of(slots))] == pytest.approx(load)


def test_it_ends_at_what_running_every_deployment_finds():
    ratios = []
    for seed in range(6):
        rng, asked = np.random.default_rng(seed), scenario("gpu-time", a=60, b=60, c=30)
        engines, runs = {name: front(name, rng) for name in "abc"}, []
        while len(runs) < 20 and (slots := propose(asked, engines, runs)):
            runs.append(run_of(asked, slots))
        every = (run_of(asked, slots, least_frames=4) for slots in every_deployment(engines))
        best = min(cost_of(asked, run) for run in every if lateness_of(asked, run) <= 1)
        ratios.append(ranked(asked, runs)[0][0] / best)
    assert ratios == pytest.approx([1] * 6, rel=0.01)


def test_with_room_to_spare_the_engines_are_spread_over_the_cores():
    engines = {name: [engine(name, 0.1, 1)] for name in "ab"}
    slots = propose(scenario("gpu-time", a=10, b=10), engines, [])
    assert [slot.dla_core for slot in slots] == [0, 1]


def test_a_timeline_has_one_subgraph_at_a_time_on_a_core():
    slots = Slot(engine("a", 0.1, 5), 0), Slot(engine("b", 0.1, 3), 0)
    bars = timeline_of("", run_of(scenario("gpu-time", a=30, b=30), slots)).bars
    spans = sorted((bar.start, bar.start + bar.length) for bar in bars if bar.device == "DLA 0")
    assert len(spans) == 4 and all(a[1] <= b[0] + 1e-9 for a, b in pairwise(spans))


def test_delays_are_learned_for_each_model_of_a_pair():
    asked = scenario("gpu-time", a=30, b=30)
    slots = Slot(engine("a", 0.1, 5), 0), Slot(engine("b", 0.1, 5), 0)
    run, rates = run_of(asked, slots), {"a": 30, "b": 30}
    before, after = (DelayModel(asked, runs) for runs in ([], [run]))
    assert np.ptp(before.delays_ms(slots, rates).sum(axis=1)) == 0
    predicted = after.alone_ms(slots) + after.delays_ms(slots, rates).sum(axis=1)
    measured = [figures.latency_p99_ms for _, figures in run.engines()]
    assert measured[1] > 1.8 * measured[0] and predicted == pytest.approx(measured, rel=0.05)


def test_rates_are_roughly_right_at_once_and_learned_from_a_run():
    asked = scenario("throughput", a=None)
    slots = (
        Slot(engine("a", 2), None, 2),
        Slot(engine("a", 0.5, 4), 0, 2),
        Slot(engine("a", 1, 3), 1),
    )
    run, rows = run_of(asked, slots), np.array([[0, 1, 2], [0, -1, -1]])
    measured = [figures.fps for _, figures in run.engines()]
    before, after = (RateModel(asked, runs).predict(slots, rows) for runs in ([], [run]))
    assert before.fps[0] == pytest.approx(measured, rel=0.4)
    assert after.fps[0] == pytest.approx(measured, rel=0.02) and not after.fps[1, 1:].any()
    assert after.uncertainty[0, 0] < 0.3 < after.uncertainty[1, 0]
