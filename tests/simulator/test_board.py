"""What a simulated board shows through the board protocol."""

import math
import os
import pickle
import statistics
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from dlasplit_spaces.errors import InputError, RunError
from dlasplit_workers.board import LOG_FILE
from dlasplit_workers.simulator.board import BUILD_SECONDS_VARIABLE, simulated_board
from dlasplit_workers.simulator.modules import MODULES
from tests.simulator.jobs import measure, uniform


@pytest.mark.parametrize(
    ("name", "chip", "tensorrt", "unchecked"),
    [
        ("agx-orin", "orin", "10.3.0", False),
        ("agx-orin@8.5", "orin", "8.5.2", False),
        ("orin-nx", "orin", "10.3.0", True),
        ("agx-xavier", "xavier", "8.5.2", False),
        ("xavier-nx", "xavier", "8.5.2", True),
    ],
)
def test_a_probe_names_the_board(small, name, chip, tensorrt, unchecked):
    probe = simulated_board(name).probe(small)
    assert (probe.chip, probe.identity.tensorrt) == (chip, tensorrt)
    assert ("unchecked" in str(probe.identity)) == unchecked
    assert list(probe.refusals) == ["/head/GlobalAveragePool", "/head/Flatten"]


@pytest.mark.parametrize("name", MODULES)
def test_it_says_simulated_and_leaves_no_engine(small, tmp_path, name):
    board = simulated_board(name)
    measure(board, small, "dla:int8", tmp_path)
    identity = board.probe(small).identity
    assert identity.simulated
    assert str(identity).startswith("simulated ")
    assert [path.name for path in tmp_path.iterdir()] == [LOG_FILE]
    assert "simulated" in (tmp_path / LOG_FILE).read_text().splitlines()[0]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("orin-nano", "sim:agx-orin, sim:orin-nx"),
        ("agx-xavier@10.3", "sim:agx-xavier@8.5"),
        ("agx-orin@", "sim:agx-orin@10.3"),
    ],
)
def test_a_wrong_name_is_answered_with_the_right_ones(name, advice):
    with pytest.raises(InputError, match=advice):
        simulated_board(name)


def test_a_profile_has_one_row_for_each_subgraph(branching, tmp_path):
    result = measure(simulated_board("agx-orin"), branching, "dla:int8", tmp_path)
    rows = [row for row in result.profile if row.kind == "dla"]
    assert len(rows) > 1
    assert tuple(row.nodes for row in rows) == result.subgraphs
    assert all(row.name.startswith(f"{{ForeignNode[{row.nodes[0]}") for row in rows)
    profiled = [name for row in result.profile for name in row.nodes]
    assert sorted(profiled) == sorted(branching.graph.named)


def test_a_profile_shows_each_border_in_order(small, tmp_path):
    result = measure(simulated_board("agx-orin"), small, "dla:fp16", tmp_path)
    kinds = ["transfer", "dla", "transfer", "gpu", "gpu", "transfer", "dla", "transfer"]
    assert [row.kind for row in result.profile] == kinds
    assert result.profile[0].tensor == "images"


def test_the_gpu_fuses_layers_and_has_no_transfers(small, tmp_path):
    result = measure(simulated_board("agx-orin"), small, "gpu:fp16", tmp_path)
    assert {row.kind for row in result.profile} == {"gpu", "reformat"}
    assert "/block0/Conv_1 + /block0/Add + /block0/Relu_1" in [row.name for row in result.profile]
    assert result.subgraphs == ()


@pytest.mark.parametrize("noise", [0.01, 0.05])
def test_noise_has_the_spread_asked_for_around_the_truth(small, tmp_path, noise):
    board = simulated_board("agx-orin", noise=noise)
    truth = board.costs(small).totals(uniform(small, "dla:int8")).latency_ms
    results = [measure(board, small, "dla:int8", tmp_path, seed=seed) for seed in range(300)]
    errors = [math.log(result.timing.median_ms / truth) for result in results]
    assert statistics.stdev(errors) == pytest.approx(noise, rel=0.15)
    assert abs(statistics.mean(errors)) < noise / 5
    for result in results:
        assert result.timing.median_ms < result.timing.p90_ms < result.timing.p99_ms
        assert sum(row.ms for row in result.profile) > result.timing.median_ms


def test_a_seed_gives_the_same_measurement_in_another_process(small, tmp_path):
    script = (
        "import pickle, sys; from dlasplit_workers.board import Job;"
        "from dlasplit_workers.simulator.board import simulated_board;"
        "job = Job(**pickle.load(sys.stdin.buffer));"
        "print(simulated_board('agx-orin').measure(job))"
    )
    job = {"workload": small, "plan": uniform(small, "dla:int8"), "folder": tmp_path, "seed": 7}
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps(job),
        env={**os.environ, "PYTHONHASHSEED": "1"},
    )
    here = measure(simulated_board("agx-orin"), small, "dla:int8", tmp_path, seed=7)
    assert printed.decode().strip() == str(here)


def test_a_build_over_its_time_limit_is_a_named_failure(small, tmp_path):
    hasty = replace(small, build_timeout_s=0.01)
    failure = measure(simulated_board("agx-orin", build_s=60), hasty, "gpu:fp16", tmp_path)
    assert failure.kind == "timed-out"
    assert "simulated" in failure.message


def test_timing_an_engine_again_takes_no_build(small, tmp_path):
    board = simulated_board("agx-orin", build_s=60)
    assert measure(board, small, "gpu:fp16", tmp_path, engine=tmp_path / "earlier").build_s == 0


def test_closing_cuts_a_build_short(small, tmp_path):
    board = simulated_board("agx-orin", build_s=60)
    threading.Timer(0.02, board.close).start()
    with pytest.raises(RunError, match="closed"):
        measure(board, small, "gpu:fp16", tmp_path)


def test_the_environment_sets_the_length_of_a_build(small, tmp_path, monkeypatch):
    monkeypatch.setenv(BUILD_SECONDS_VARIABLE, "0.01")
    assert measure(simulated_board("agx-orin"), small, "gpu:fp16", tmp_path).build_s == 0.01


@pytest.mark.parametrize("text", ["soon", "-1", "nan", "inf"])
def test_a_bad_length_of_a_build_is_bad_input(monkeypatch, text):
    monkeypatch.setenv(BUILD_SECONDS_VARIABLE, text)
    with pytest.raises(InputError, match=BUILD_SECONDS_VARIABLE):
        simulated_board("agx-orin")
