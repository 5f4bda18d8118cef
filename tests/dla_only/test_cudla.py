"""The export for cuDLA: its loadable, built on the double, and the packing of its tensors."""

import json
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dlasplit
from dlasplit.bundle.runtimes import cudla
from dlasplit_spaces.layouts import layout_of
from dlasplit_spaces.plan import Port
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.models import save
from tests.support.tensorrt import double_environment, journal

FORMATS = [
    *(("fp16", name) for name in ("chw16", "dla_linear", "dla_hwc4")),
    *(("int8", name) for name in ("chw32", "dla_linear", "dla_hwc4")),
]


def by_definition(values, io_format, chip):
    """Lay an array out as NvInfer.h describes each format, with pads and a transpose."""
    batch, channels, height, width = values.shape
    lanes = {"chw16": 16, "chw32": 32, "dla_hwc4": 4 if channels > 1 else 1}.get(io_format, 1)
    alignment = 32 if (io_format, chip) == ("dla_hwc4", "xavier") else 64
    spare = -width % (alignment // lanes // values.itemsize) if io_format.startswith("dla") else 0
    padded = np.pad(values, [(0, 0), (0, -channels % lanes), (0, 0), (0, spare)])
    return (
        padded.reshape(batch, -1, lanes, height, width + spare).transpose(0, 1, 3, 4, 2).tobytes()
    )


@given(st.sampled_from(FORMATS), st.sampled_from(["xavier", "orin"]), st.data())
def test_packing_follows_each_formats_definition(tmp_path_factory, port, chip, data):
    channels = st.sampled_from([1, 3, 4]) if port[1] == "dla_hwc4" else st.integers(1, 70)
    shape = data.draw(st.tuples(st.integers(1, 2), channels, st.integers(1, 3), st.integers(1, 70)))
    scale, folder = 0.5 if port[0] == "int8" else None, tmp_path_factory.mktemp("packing")
    layout = layout_of(Port("x", *port), shape, chip)._asdict()
    tensor = {"name": "x", "type": port[0], "shape": shape, "scale": scale, **layout}
    (folder / "tensors.json").write_text(json.dumps({"inputs": [tensor], "outputs": []}))
    packing = runpy.run_path(shutil.copy(cudla._SOURCES / "packing.py", folder))
    whole = np.random.default_rng(0).integers(-128, 128, shape).astype("i1" if scale else "f2")
    buffer = packing["pack"]("x", whole * (scale or 1))
    assert buffer == by_definition(whole, port[1], chip)
    assert np.array_equal(packing["unpack"]("x", buffer), whole * (scale or 1))


def use_double(monkeypatch, folder, **settings):
    for name, value in double_environment(folder, **settings).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A study on the double, of a model with a last node that only the host can run."""
    folder, net = tmp_path_factory.mktemp("cudla"), OnnxBuilder()
    x = net.op("Relu", net.conv(net.input('im"ages', 1, 3, 9, 21), 40, 3))
    model = save(net.model(net.op("Erf", net.conv(x, 5, 3))), folder)
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_double(monkeypatch, folder)
        dlasplit.search(model, folder / "study", runtime="cudla", timing_only=True, trials=5)
    return folder / "study"


@pytest.mark.slow
def test_the_board_builds_the_loadable_without_fallback(study, tmp_path, monkeypatch):
    use_double(monkeypatch, tmp_path)
    out = tmp_path / "out"
    assert dlasplit.export(study, out).gpu_layers == 0
    (loadable,) = (out / "cudla").glob("*.loadable")
    assert loadable.read_bytes() == b"a loadable"
    (build,) = journal(tmp_path, "build")
    assert "DIRECT_IO" in build["flags"] and "GPU_FALLBACK" not in build["flags"]
    readme = " ".join((out / "cudla/README.md").read_text().split())
    assert "those of the TensorRT engine" in readme and "after.onnx" in readme

    subprocess.run([sys.executable, out / "build_engine.py", "--loadable"], check=True)
    assert next(out.glob("rebuilt*.loadable")).read_bytes() == b"a loadable"


@pytest.mark.slow
def test_without_its_board_the_bundle_says_how_to_build_it(study, tmp_path, monkeypatch, caplog):
    use_double(monkeypatch, tmp_path, fault="no-tensorrt")
    dlasplit.export(study, out := tmp_path / "out")
    assert "has no loadable" in caplog.text and not list(out.rglob("*.loadable"))
    assert "build_engine.py --loadable" in (out / "cudla/README.md").read_text()
    use_double(monkeypatch, tmp_path, fault="no-loadable")
    with pytest.raises(dlasplit.RunError, match="not as a loadable"):
        dlasplit.export(study, tmp_path / "other")
    assert not (tmp_path / "other").exists()


PROGRAM = """
#include <cstdio>
#include "tensors.h"
int main(int, char** words) {
    const auto& layout = bundle::tensors.at(words[1]);
    std::vector<float> values(layout.count());
    std::vector<char> buffer(layout.bytes());
    if (std::fread(values.data(), sizeof(float), values.size(), stdin) != values.size()) return 1;
    dlasplit::pack(layout, values.data(), buffer.data());
    std::fwrite(buffer.data(), 1, buffer.size(), stdout);
}
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++"), reason="There is no C++ compiler")
def test_cpp_and_numpy_pack_alike(study, tmp_path, monkeypatch):
    use_double(monkeypatch, tmp_path)
    dlasplit.export(study, tmp_path / "out")
    (folder := tmp_path / "out/cudla").joinpath("main.cpp").write_text(PROGRAM)
    subprocess.run(["c++", "-std=c++17", "-Wall", "-Werror", "main.cpp"], cwd=folder, check=True)
    packing = runpy.run_path(folder / "packing.py")
    assert len(packing["TENSORS"]) == 2
    for name, tensor in packing["TENSORS"].items():
        values = np.random.default_rng(0).normal(size=tensor["shape"]).astype(np.float32)
        done = subprocess.run([folder / "a.out", name], input=values.tobytes(), capture_output=True)
        assert done.stdout == packing["pack"](name, values)
