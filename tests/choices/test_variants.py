"""Rewrites as choices of a search."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest

import dlasplit
from dlasplit import Goal, InputError, RunError
from dlasplit.boards import Failure
from dlasplit.selection.snapshot import Snapshot
from dlasplit.study.folder import StudyFolder
from dlasplit_spaces.calibration_cache import format_cache, read_cache
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.boards import Scripted, at_latency
from tests.support.exports import graph_of
from tests.support.models import save

FREEST = Goal(minimize="gpu-time")


def slowed(job, measurement):
    """A board on which whatever a rewrite has made takes 5 ms."""
    if job.plan.rewrites:
        rows = tuple(
            replace(row, ms=row.ms + 5 * sum("HardSwish/" in name for name in row.nodes))
            for row in measurement.profile
        )
        timing = replace(measurement.timing, median_ms=sum(row.ms for row in rows))
        return replace(measurement, timing=timing, profile=rows)
    return None


def test_a_rewrite_that_helps_is_chosen_and_exported(search, study, tmp_path):
    summary = search(goal=FREEST)
    assert (summary.best.rewrites, summary.best.dla_subgraphs) == (("hard-activation",), 1)
    assert not any(baseline.rewrites for baseline in summary.baselines.values())
    assert summary.best.gpu_ms < summary.baselines["fallback-int8"].gpu_ms / 3

    dlasplit.export(study, tmp_path / "bundle")
    nodes = onnx.load(tmp_path / "bundle/model.onnx").graph.node
    plan = json.loads((tmp_path / "bundle/plan.json").read_text())
    assert [node.name for node in nodes] == [layer["name"] for layer in plan["layers"]]
    assert "HardSwish" not in {node.op_type for node in nodes}
    dlasplit.report(study, tmp_path / "page.html")
    assert "/block0/HardSwish/Clip" in (tmp_path / "page.html").read_text()


def test_one_that_turns_out_slow_is_not(search):
    board = Scripted(slowed)
    summary = search(board)
    assert any(job.plan.rewrites for job in board.built) and not summary.best.rewrites
    assert summary.ended.reason == "converged"


def test_a_variant_that_cannot_be_built_is_given_up(search):
    board = Scripted(lambda job, _: job.plan.rewrites and Failure("crashed", "No."))
    summary = search(board, goal=FREEST)
    assert summary.best and summary.ended.reason == "converged" and summary.trials.failed < 8


def test_a_variant_that_the_board_cannot_read_is_left_out(search, study, caplog):
    class Picky(Scripted):
        def probe(self, workload):
            if "/block0/HardSwish" not in workload.graph.named:
                raise RunError("Cannot parse it.")
            return super().probe(workload)

    assert not search(Picky(), goal=FREEST, trials=4).best.rewrites
    assert "Leaving out the rewrites hard-activation. Cannot parse it." in caplog.text
    assert [path.name for path in study.glob("*.onnx")] == ["model.onnx"]


@pytest.mark.slow
@pytest.mark.parametrize("allowed", ["none", "[Off]", "[]", "[dense, groups]"])
def test_the_space_file_says_which_may_be_tried(search, study, allowed):
    assert not search(space=f"rewrites: {allowed}", goal=FREEST, trials=5).best.rewrites
    assert [path.name for path in study.glob("*.onnx")] == ["model.onnx"]


def test_a_misspelt_rewrite_is_named(search):
    with pytest.raises(InputError, match=r"line 1: .*'global_pool'.*Did you mean 'global-pool'"):
        search(space="rewrites: [global_pool]")


def test_new_nodes_keep_the_pins_of_those_that_they_replace(search):
    best = search(space="layers: [{match: /block1/HardSwish, device: gpu}]", goal=FREEST).best
    on_gpu = [layer.name for layer in best.layers if layer.device == "gpu"]
    assert best.rewrites and len(on_gpu) == 4
    assert all(name.startswith("/block1/HardSwish/") for name in on_gpu)


def pooled(folder):
    net = OnnxBuilder()
    x = net.op("GlobalAveragePool", net.conv(net.input("images", 1, 3, 16, 16), 16))
    return save(net.model(net.dense(net.op("Flatten", x), 10)), folder)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("{op: Gemm, precision: fp16, device: dla}", {"/Gemm/Conv": "dla:fp16"}),
        ("{op: Gemm, precision: fp16}, {op: Flatten, precision: int8}", {"/Flatten": "gpu:int8"}),
    ],
)
def test_merged_nodes_keep_all_their_pins_or_stay_apart(search, tmp_path, caplog, rules, expected):
    board = Scripted()
    search(board, model=pooled(tmp_path), space=f"layers: [{rules}]", sampler="random", trials=9)
    plans = [job.plan for job in board.built if job.plan.rewrites]
    assert plans and all({n: str(p.layers[n]) for n in expected} == expected for p in plans)
    assert ("pins conflict" in caplog.text) == ("/Flatten" in expected)


def test_without_samples_no_given_range_is_widened(search, tmp_path):
    model, board = pooled(tmp_path), Scripted()
    graph = graph_of(onnx.load(model))
    given = dict.fromkeys(("images", *graph.producer), 1.0)
    given[pool := graph.nodes[1].outputs[0]] = 1 / 64
    (tmp_path / "own.cache").write_text(format_cache(given, "10.3.0"))
    search(board, model=model, calib=tmp_path / "own.cache", sampler="random", trials=6)
    scales = {job.plan.rewrites: job.workload.scales.get(pool) for job in board.built}
    assert scales == {(): 1 / 64, ("global-pool", "dense"): None}
    layers = (pair for job in board.built for pair in job.plan.layers.items())
    assert {choice.precision for name, choice in layers if "/AveragePool" in name} == {"fp16"}


@pytest.mark.slow
def test_new_tensors_are_calibrated_and_the_drift_is_against_the_users_model(
    search, study, tmp_path
):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((12, 3, 64, 64), np.float32))
    best = search(calib=tmp_path / "x.npy", goal=replace(FREEST, max_drift=0.2), trials=4).best
    assert best.rewrites and 0 < best.drift < 0.2
    assert {(layer.device, layer.precision) for layer in best.layers} == {("dla", "int8")}
    dlasplit.export(study, tmp_path / "bundle")
    scales = read_cache(tmp_path / "bundle/calibration.cache")
    assert 0.5 / 127 < scales["/block0/HardSwish/Clip_output_0"] <= 1 / 127


def test_the_default_share_is_what_any_variant_can_reach(search, tmp_path):
    net = OnnxBuilder()
    x = net.conv(net.input("images", 1, 8, 16, 16), 8)
    y = net.op("ConvTranspose", x, net.weights(8, 64, 4, 4), strides=[2, 2], pads=[1] * 4)
    summary = search(model=save(net.model(y), tmp_path))
    assert summary.baselines["fallback-int8"].dla_share < 0.01
    assert summary.goal.min_dla_share == 0.5 and summary.best.rewrites == ("deconvolution",)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["guided", "tpe", "nsga2", "random"])
def test_every_sampler_tries_both_variants_in_a_study_that_is_moved(
    search, study, tmp_path, sampler
):
    board = Scripted()
    search(board, sampler=sampler, goal=FREEST, trials=3)
    moved = shutil.move(study, tmp_path / "moved")
    dlasplit.resume(moved, board=board, trials=8)
    assert {job.plan.rewrites for job in board.built} == {(), ("hard-activation",)}
    assert all(job.plan.layers.keys() == job.workload.graph.named.keys() for job in board.built)

    (moved / "model-for-dla.onnx").write_bytes(b"")
    with pytest.raises(InputError, match=r"model-for-dla\.onnx is not the model"):
        dlasplit.resume(moved, board=board)


@pytest.mark.slow
def test_another_study_starts_from_the_rewritten_best(search, study, tmp_path, caplog):
    board, best = Scripted(), search(goal=FREEST, runtime="cpp").best
    search(board, study=tmp_path / "next", start_from=study, runtime="cpp", goal=FREEST, trials=1)
    assert (board.built[0].plan.rewrites, board.built[0].plan.options) == (
        best.rewrites,
        best.options,
    )
    assert "starts without" not in caplog.text
    search(study=tmp_path / "plain", start_from=study, goal=FREEST, trials=1)
    assert f"Trial {best.trial} had rewrites or build options that" in caplog.text


def test_the_trade_is_against_the_gpu_with_its_own_rewrite(search, study, tmp_path):
    def quick(job, measurement):
        return at_latency(measurement, 0.001) if is_padded_on_gpu(job.plan) else None

    def is_padded_on_gpu(plan):
        return plan.rewrites == ("groups",) and {*map(str, plan.layers.values())} == {"gpu:int8"}

    net, board = OnnxBuilder(), Scripted(quick)
    x = net.conv(net.conv(net.input("images", 1, 3, 32, 32), 48), 48, 3, groups=2)
    summary = search(board, model=save(net.model(net.conv(x, 8)), tmp_path))
    assert [is_padded_on_gpu(job.plan) for job in board.built].count(True) == 1
    assert summary.trade.baseline == "gpu-rewritten"
    assert summary.trade.slowdown == pytest.approx(summary.best.latency_ms / 0.001)
    anywhere = Snapshot.of(StudyFolder(study)).summary(Goal(min_dla_share=0))
    assert (anywhere.best.rewrites, anywhere.trade.baseline) == (("groups",), "gpu-int8")
