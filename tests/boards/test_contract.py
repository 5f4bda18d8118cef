"""What every board promises: simulated, on TensorRT, either of them behind Ray, and behind ssh."""

import os
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from dlasplit.boards import Choice, DeployedEngine, Job, Measurement, Plan
from dlasplit.figures import figures_of
from dlasplit.pool.answers import checked_outcome
from dlasplit_spaces.accuracy.batches import read_batches, write_batches
from dlasplit_spaces.plan import BuildOptions, Port
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_workers.board import ENGINE_FILE, LOADABLE_FILE, LOG_FILE, OUTPUTS_FILE
from dlasplit_workers.sources import open_boards
from tests.support.models import classifier, workload_of
from tests.support.ssh import ADDRESS, board_behind_ssh
from tests.support.tensorrt import double_environment

GPU, DLA = Choice("gpu", "fp16"), Choice("dla", "fp16")
POOL = "/head/GlobalAveragePool"


@pytest.fixture(
    scope="module",
    params=["sim:agx-orin", "sim:xavier-nx", "local", "sim:agx-orin in Ray", "local in Ray", "ssh"],
)
def board(request, tmp_path_factory):
    if request.param == "ssh":
        with board_behind_ssh(tmp_path_factory), open_boards(ADDRESS) as source:
            yield source.acquire()[ADDRESS]
        return
    spec, in_ray, _ = request.param.partition(" in Ray")
    machine = tmp_path_factory.mktemp("machine")
    private = {"DLASPLIT_LOCK_DIR": str(machine), "XDG_CACHE_HOME": str(machine)}
    with (
        mock.patch.dict(os.environ, double_environment(machine) | private),
        open_boards(spec, 2 if in_ray else 1) as source,
    ):
        yield next(iter(source.acquire().values()))


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return workload_of(classifier(), tmp_path_factory.mktemp("model"), timing_only=True)


@pytest.fixture
def job(workload, tmp_path_factory):
    def make(choose, automatic=False):
        plan = Plan({name: choose(name) for name in workload.graph.named}, automatic=automatic)
        return Job(workload=workload, plan=plan, folder=tmp_path_factory.mktemp("job"))

    return make


def test_a_probe_names_the_board_and_what_its_dla_refuses(board, workload):
    probe = board.probe(workload)
    assert probe == board.probe(workload)
    assert probe.identity.module and probe.identity.tensorrt and probe.dla_cores == 2
    assert probe.refusals[POOL] and "/stem/Conv" not in probe.refusals


def test_built_engines_run_together_each_on_its_core(board, job, workload):
    built = [job(lambda _: GPU), job(lambda name: DLA if name.startswith("/block") else GPU)]
    files = [each.folder / ENGINE_FILE for each in built if board.measure(each)]
    deployment = tuple(
        DeployedEngine(
            workload=workload,
            plan=each.plan,
            engine=file if file.exists() else None,
            dla_core=core,
            fps=fps,
        )
        for each, file, core, fps in zip(built, files, (None, 1), (80, 40), strict=True)
    )
    asked = replace(job(lambda _: GPU), engine=deployment[0].engine, deployment=deployment)
    together = checked_outcome(board.measure(asked), asked).joint_run
    assert board.probe(workload).runs_deployments
    assert [engine.fps for engine in together.engines] == pytest.approx([80, 40], rel=0.1)
    assert [one.frames[2][0] - one.frames[0][0] for one in together.engines] == pytest.approx(
        [25, 50]
    )


def test_a_gpu_plan_has_no_dla_part(board, job):
    measured = board.measure(asked := job(lambda _: GPU))
    assert checked_outcome(measured, asked) == measured
    assert measured.subgraphs == () and {c.device for c in measured.placement.values()} == {"gpu"}
    assert {row.kind for row in measured.profile} <= {"gpu", "reformat"}
    assert 0 < measured.timing.median_ms <= measured.timing.p90_ms <= measured.timing.p99_ms


def test_a_split_reads_back_as_asked_with_one_row_for_each_subgraph(board, job):
    asked = job(lambda name: Choice("dla", "int8") if name.startswith("/block0") else GPU)
    measured = board.measure(asked)
    block = {name for name in asked.plan.layers if name.startswith("/block0")}
    assert {name: measured.placement[name] for name in block} == dict.fromkeys(
        block, ("dla", "int8")
    )
    assert [set(names) for names in measured.subgraphs] == [block]
    assert [set(row.nodes) for row in measured.profile if row.kind == "dla"] == [block]
    borders = {row.tensor for row in measured.profile if row.kind == "transfer"}
    assert borders == {"/stem/Relu_output_0", "/block0/Relu_1_output_0"}


@pytest.mark.parametrize("automatic", [False, True])
def test_a_refused_node_is_reported_where_it_really_runs(board, job, automatic):
    measured = board.measure(job(lambda _: DLA, automatic))
    assert (measured.placement[POOL].device, measured.placement["/stem/Conv"]) == ("gpu", DLA)


def test_only_a_real_board_leaves_an_engine_and_it_can_be_timed_again(board, job, workload):
    board.measure(built := job(lambda _: GPU))
    assert (built.folder / LOG_FILE).read_text()
    engine = Path(built.folder, ENGINE_FILE)
    assert engine.exists() != board.probe(workload).identity.simulated
    again = replace(job(lambda _: GPU), engine=engine if engine.exists() else None)
    assert isinstance(board.measure(again), Measurement)
    assert not (again.folder / ENGINE_FILE).exists()


def test_a_plan_for_the_dla_alone_has_no_gpu_layer_and_may_be_a_loadable(board, tmp_path):
    net = OnnxBuilder()
    workload = workload_of(net.model(net.conv(net.input("x", 1, 16, 8, 8), 16)), tmp_path)
    graph, probe = workload.graph, board.probe(workload)
    io = tuple(Port(name, "fp16", "chw16") for name in (*graph.inputs, *graph.outputs))
    plan = Plan({"/Conv": Choice("dla", "fp16")}, BuildOptions(dla_only=True, io=io))
    (folder := tmp_path / "job").mkdir()
    job = Job(workload=workload, plan=plan, folder=folder, loadable=probe.builds_loadables)
    assert figures_of(graph, plan, board.measure(job)).gpu_layers == 0
    assert (folder / LOADABLE_FILE).exists() != probe.identity.simulated


def test_a_new_engine_answers_the_samples(board, job, workload, tmp_path):
    batches = [{"images": np.full((1, 3, 64, 64), level, np.float32)} for level in (1, 2)]
    write_batches(tmp_path / "samples.npz", batches)
    asked = replace(
        job(lambda _: GPU), workload=replace(workload, samples=tmp_path / "samples.npz")
    )
    board.measure(asked)
    first, second = (b["/head/Gemm_output_0"] for b in read_batches(asked.folder / OUTPUTS_FILE))
    assert first.shape == (1, 10) and not np.array_equal(first, second)
