import pytest

import dlasplit
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.boards import Scripted
from tests.support.models import save


def gated(blocks=4):
    """Each block has a HardSwish, which the DLA refuses. Its output keeps four dimensions."""
    net = OnnxBuilder()
    x = net.input("images", 1, 3, 64, 64)
    for block in range(blocks):
        net.scope = f"/block{block}"
        x = net.op("HardSwish", net.conv(x, 96, 3))
    net.scope = "/head"
    return net.model(net.conv(x, 40))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return save(gated(), tmp_path_factory.mktemp("model"))


@pytest.fixture
def search(model, study, tmp_path):
    """`space` is the text of a space file."""

    def run(board=None, *, space="precisions: int8", model=model, study=study, **options):
        (tmp_path / "space.yaml").write_text(space)
        options.setdefault("timing_only", "calib" not in options)
        board = board or Scripted()
        return dlasplit.search(model, study, board=board, space=tmp_path / "space.yaml", **options)

    return run
