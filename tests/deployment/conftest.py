import shutil

import pytest

from tests.support.models import classifier, save

TWO = """
models:
  - {name: near, model: near.onnx, fps: 400, deadline_ms: 2}
  - {name: far, model: far.onnx, fps: 200}
"""


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Return a folder with two small classifiers, of which `far` takes two images at once."""
    folder = tmp_path_factory.mktemp("models")
    save(classifier(blocks=1, size=128), folder, "near.onnx")
    save(classifier(blocks=1, size=128, batch=2), folder, "far.onnx")
    (folder / "two.yaml").write_text(TWO)
    return folder


@pytest.fixture
def scenario(models, tmp_path):
    """Return a function that writes a scenario file beside copies of those models."""

    def write(text=TWO):
        shutil.copytree(models, tmp_path / "robot", dirs_exist_ok=True)
        (path := tmp_path / "robot/robot.yaml").write_text(text)
        return path

    return write
