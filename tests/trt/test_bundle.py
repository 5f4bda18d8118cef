import json
import os
import shutil
import subprocess
import textwrap

import onnx
import pytest

from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_workers.trt.plan_json import BUNDLE_SCRIPTS, RUNNER, plan_json
from tests.support.tensorrt import python38


def bundle(bench, plan, **changes):
    """Measure a plan, and make its folder a bundle."""
    bench.measure(plan, **changes)
    folder = bench.last.folder
    for file in (*BUNDLE_SCRIPTS, bench.workload.model):
        shutil.copy(file, folder)
    (folder / "plan.json").write_text(json.dumps(plan_json(bench.last.workload, plan)))
    return folder


def python(folder, *arguments):
    command = [os.environ["DLASPLIT_TRT_PYTHON"], *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


def printed(folder, code):
    run = python(folder, "-c", textwrap.dedent(code))
    assert run.returncode == 0, run.stderr
    return run.stdout.splitlines()


@pytest.mark.parametrize("which", ["ours", "3.8"])
def test_the_script_rebuilds_what_the_trial_built(bench, which):
    bench.use(version="8.5", python=python38() if which == "3.8" else None)
    folder = bundle(bench, bench.plan("gpu:fp16", {"/block": "dla:int8"}, workspace_mib=32))
    assert python(bench.folder, folder / "build_engine.py", "--dla-core", "1").returncode == 0
    trial, rebuilt = bench.builds
    assert rebuilt == {**trial, "core": 1, "cached_builds": 1, "pid": rebuilt["pid"]}
    assert (folder / "rebuilt.engine").read_bytes() == (folder / "model.engine").read_bytes()


def test_the_script_marks_an_engine_with_placeholder_ranges(bench):
    folder = bundle(bench, bench.plan("gpu:int8"), scales={}, timing_only=True)
    assert "outputs are wrong" in python(folder, "build_engine.py").stderr
    assert (folder / "rebuilt-timing-only.engine").exists()
    assert not plan_json(bench.last.workload, bench.plan("gpu:fp16"))["timing_only"]


def test_the_script_refuses_clearly(bench):
    folder = bundle(bench, bench.plan("dla:fp16"))

    def refusal(*arguments):
        run = python(folder, "build_engine.py", *arguments)
        assert run.returncode == 1
        assert "Traceback" not in run.stderr
        return run.stderr

    assert "no DLA core 2" in refusal("--dla-core", "2")
    assert "not a folder" in refusal("--out", "nowhere/x.engine")
    bench.use(dla_cores=0)
    assert "there is none here" in refusal()
    bench.use(version="11.4")
    assert "is for TensorRT 8.5 to 10.x" in refusal()
    bench.use()
    (folder / "model.onnx").write_bytes(b"another")
    assert "not the model that was searched" in refusal()


def test_the_loader_runs_arrays_on_the_core_given_and_from_any_thread(bench):
    code = """
        import numpy as np
        from concurrent.futures import ThreadPoolExecutor
        from load_engine import Engine
        with Engine("model.engine", dla_core=1) as engine:
            images = np.full((1, 64, 64, 3), 7.0).transpose(0, 3, 1, 2)
            (name, y), = ThreadPoolExecutor().submit(engine, {"images": images}).result().items()
        print(name, y.shape, y.dtype, y.min())
    """
    folder = bundle(bench, bench.plan("dla:fp16"))
    assert printed(folder, code) == ["/head/Gemm_output_0 (1, 10) float32 7.0"]
    assert bench.loads[-1]["core"] == 1


def test_the_loader_refuses_clearly(bench):
    code = """
        from load_engine import Engine
        engine = Engine("model.engine")
        for wrong in (
            lambda: engine({"x": 0}),
            lambda: engine({"images": [1, 2]}),
            lambda: engine.close() or engine({}),
            lambda: Engine("model.engine", dla_core=2),
            lambda: Engine("model.onnx"),
        ):
            try:
                wrong()
            except (ValueError, RuntimeError) as error:
                print(error)
    """
    words = ["takes ['images']", "shape (1, 3, 64, 64)", "closed", "no DLA core 2", "--out model"]
    lines = printed(bundle(bench, bench.plan("gpu:fp16")), code)
    assert all(word in line for word, line in zip(words, lines, strict=True))


def test_the_loader_takes_an_output_whose_shape_depends_on_the_data(bench):
    bench.use(version="8.5")  # whose builder then needs an optimization profile
    net = OnnxBuilder()
    model = net.model(net.op("NonZero", net.op("Relu", net.input("x", 1, 4))))
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    bench.load(model)
    code = """
        from load_engine import Engine
        with Engine("model.engine") as engine:
            print(*(y.shape for y in engine({"x": [[1, 0, 2, 3]]}).values()))
    """
    assert printed(bundle(bench, bench.plan("gpu:fp16")), code) == ["(2, 3)"]


def test_timing_goes_on_while_the_median_drifts_but_not_for_ever(bench):
    code = """
        import itertools
        from runner.timing import until_steady
        settling = (max(1, 2 - run / 1000) for run in itertools.count())
        print(max(until_steady(settling.__next__)) < 1.1)
        drifting = (1 + run / 1000 for run in itertools.count())
        print(10_000 <= sum(until_steady(drifting.__next__)) < 10_200)
    """
    settled, warning, bounded = printed(RUNNER.parent, code)
    assert (settled, bounded) == ("True", "True")
    assert "did not settle" in warning
