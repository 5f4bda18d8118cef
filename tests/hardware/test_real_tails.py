"""Models that end in NMS, searched with samples and validated on this machine's own TensorRT."""

import subprocess

import pytest

import dlasplit
from dlasplit import Goal
from dlasplit_spaces.zoo.scenes import write_scenes
from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.trt.environment import find_environment
from tests.support import tails
from tests.support.models import save

pytestmark = pytest.mark.hardware

SPACE = "images: yolo\nbuild:\n  tactic_sources: [edge_mask_convolutions, jit_convolutions]\n"


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("images"), 1000, (96, 64))


def searched(model, images, folder, **options):
    """Search the baselines, and check a rebuilt engine against the bundle's sample."""
    (folder / "space.yaml").write_text(SPACE)
    summary = dlasplit.search(
        save(model, folder),
        folder / "study",
        space=folder / "space.yaml",
        calib=images,
        goal=Goal(min_dla_share=0),
        trials=2,
        **options,
    )
    assert not summary.failures and summary.baselines["gpu-fp16"].drift < 0.005
    dlasplit.export(folder / "study", out := folder / "out")
    python = find_environment(LocalMachine()).python
    subprocess.run([python, out / "build_engine.py"], check=True)
    subprocess.run([python, out / "load_engine.py", out / "rebuilt.engine"], check=True)
    return summary


def test_the_real_efficient_nms_finds_what_the_hosts_does(images, tmp_path):
    summary = searched(tails.with_plugin(), images, tmp_path, validate=images)
    found = summary.baselines["gpu-fp16"].validation
    print(found)
    assert (found.metric, found.samples) == ("map", 1000) and found.value > 0.9


def test_onnxs_own_nms_is_kept_in_the_engine(images, tmp_path):
    assert searched(tails.with_nms(), images, tmp_path).best.drift < 0.05
