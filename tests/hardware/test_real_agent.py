"""The agent of a board behind ssh, on this machine's own TensorRT and its Python, over a pipe."""

import os

import pytest

import dlasplit
from dlasplit import Goal
from dlasplit_spaces.zoo.scenes import write_scenes
from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.trt.environment import find_environment
from tests.support.models import classifier, save

pytestmark = pytest.mark.hardware

SPACE = """
images: imagenet
rewrites: none
build: {tactic_sources: [edge_mask_convolutions, jit_convolutions]}
"""


@pytest.fixture
def piped_ssh(tmp_path, monkeypatch):
    """Put an `ssh` on the PATH that runs its command here, with TensorRT's Python as `python3`."""
    python, programs = find_environment(LocalMachine()).python, tmp_path / "programs"
    programs.mkdir()
    scripts = {"ssh": 'for last; do :; done; exec sh -c "$last"', "python3": f'exec {python} "$@"'}
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")


def test_it_builds_a_search_and_a_pasted_plan_and_inspects_an_engine(piped_ssh, study, tmp_path):
    (space := tmp_path / "space.yaml").write_text(SPACE)
    summary = dlasplit.search(
        save(classifier(blocks=1), tmp_path),
        study,
        board="ssh://pipe",
        space=space,
        calib=write_scenes(tmp_path / "images", 8, (64, 64)),
        goal=Goal(min_dla_share=0, max_drift="none"),
        trials=2,
    )
    print(
        summary.board,
        {name: (one.latency_ms, one.drift) for name, one in summary.baselines.items()},
    )
    assert summary.trials.complete == 2

    command = "trtexec --fp16 --int8 --precisionConstraints=obey --layerPrecisions=/block0/*:fp16"
    (plan := tmp_path / "plan.sh").write_text(command)
    mine = dlasplit.measure(study, plan)
    precisions = {layer.name: layer.precision for layer in mine.layers}
    print(mine.latency_ms, precisions)
    assert (precisions["/stem/Conv"], precisions["/block0/Conv"]) == ("int8", "fp16")

    dlasplit.export(study, tmp_path / "out", trial=mine.trial)
    found = dlasplit.inspect(tmp_path / "out/model.engine", board="ssh://pipe")
    assert found.latency_ms == pytest.approx(mine.latency_ms, rel=0.5)
    assert summary.baselines["gpu-fp16"].drift < 0.005
