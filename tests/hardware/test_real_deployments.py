"""Deployments on this machine's own TensorRT: searched, killed, resumed, exported and played."""

import json
import subprocess
import sys
import time

import pytest

import dlasplit
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.trt.environment import find_environment
from tests.support.models import save

pytestmark = pytest.mark.hardware

SPACE = """
precisions: [fp16]
rewrites: none
build: {tactic_sources: [edge_mask_convolutions, jit_convolutions]}
"""


def convolutions(count):
    """Return a chain of like layers, so that the timing cache makes all builds but one short."""
    net = OnnxBuilder()
    x = net.input("x", 4, 64, 128, 128)
    for _ in range(count):
        x = net.op("Relu", net.conv(x, 64, 3))
    return net.model(x)


def played(source, folder, *flags):
    """Return the study's best deployment, and what its exported runner measures."""
    (space := folder / "space.yaml").write_text(SPACE)
    words = ["search", source, "--study", study := folder / "study", "--space", space, *flags]
    search = subprocess.Popen([sys.executable, "-m", "dlasplit", *words])
    while search.poll() is None and not (study / "trials/0001/build.log").exists():
        time.sleep(0.1)
    search.kill()
    search.wait()
    assert not dlasplit.status(study).ended
    summary = dlasplit.resume(study)
    best = dlasplit.export(study, out := folder / "out")
    command = [find_environment(LocalMachine()).python, out / "run_deployment.py", "--json"]
    rates = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    print(summary.board, summary.builds, summary.trials, best, rates, sep="\n")
    return best, rates


def test_three_models_keep_their_rates(tmp_path):
    rates = {4: 120, 8: 60, 16: 60}
    files = {count: save(convolutions(count), tmp_path, f"{count}.onnx") for count in rates}
    entries = [f"- {{name: m{n}, model: {files[n]}, fps: {fps}}}" for n, fps in rates.items()]
    (path := tmp_path / "three.yaml").write_text("\n".join(["models:", *entries]))
    best, measured = played(path, tmp_path, "--max-latency", "50")
    expected = [engine.fps for engine in best.engines]
    assert expected == pytest.approx(list(rates.values()), rel=0.01)
    assert [engine["fps"] for engine in measured["engines"]] == pytest.approx(expected, rel=0.05)


def test_the_runner_reaches_the_throughput_of_the_study(tmp_path):
    best, measured = played(save(convolutions(16), tmp_path), tmp_path, "--maximize", "throughput")
    assert measured["throughput_fps"] == pytest.approx(best.throughput_fps, rel=0.05)
