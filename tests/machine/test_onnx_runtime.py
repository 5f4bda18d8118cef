"""A command must explain itself if ONNX Runtime crashes. The stand-ins here really crash."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import dlasplit
from dlasplit_spaces import onnx_runtime
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.commands import run
from tests.support.models import save

ASSERTION = "stl_vector.h:1130: Assertion '__n < this->size()' failed"
STAND_IN = f"""
import atexit, os, signal, sys, time

def abort(*_):
    print("{ASSERTION}.", file=sys.stderr, flush=True)
    os.abort()

class SessionOptions: ...

class InferenceSession:
    def __init__(self, *_): ...
    def run(self, *_): ...
"""
CRASHES = {
    "at import": ("abort()", ASSERTION),
    "in a new session": ("InferenceSession.__init__ = abort", ASSERTION),
    "in a run": ("InferenceSession.run = abort", ASSERTION),
    "at exit": ("atexit.register(abort)", ASSERTION),
    "in silence": ("os.kill(os.getpid(), signal.SIGILL)", "(Illegal instruction)"),
    "by an exit": ("os._exit(7)", "(exit status 7)"),
    "for want of a library": ("raise ImportError('libstdc++.so.6')", "libstdc++.so.6"),
}


def stand_in(folder, ending):
    """Write a fake ONNX Runtime that ends with this code, and return its folder."""
    (folder / "stand-in").mkdir()
    (folder / "stand-in/onnxruntime.py").write_text(STAND_IN + ending)
    return folder / "stand-in"


def with_an_abort(folder):
    """Return the variables under which ONNX Runtime aborts at import."""
    paths = (str(stand_in(folder, "abort()")), os.environ.get("PYTHONPATH"))
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


@pytest.fixture
def dense_model(tmp_path):
    """Return a model with a layer that is rewritten, which takes ONNX Runtime to verify."""
    net = OnnxBuilder()
    pooled = net.op("GlobalAveragePool", net.conv(net.input("x", 1, 3, 16, 16), 4))
    np.save(tmp_path / "samples.npy", np.random.default_rng(0).random((8, 3, 16, 16), np.float32))
    return save(net.model(pooled), tmp_path)


@pytest.mark.parametrize("crash", CRASHES)
def test_a_crash_is_found_wherever_it_comes(crash, tmp_path, monkeypatch):
    ending, evidence = CRASHES[crash]
    monkeypatch.syspath_prepend(stand_in(tmp_path, ending))
    assert evidence in onnx_runtime.find_fault().found


def test_a_hang_is_found(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(stand_in(tmp_path, "time.sleep(600)"))
    monkeypatch.setattr(onnx_runtime, "_TIMEOUT_S", 0.2)
    assert "does not start" in onnx_runtime.find_fault().found


def test_the_remedy_names_the_cores_that_are_offline(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(stand_in(tmp_path, "abort()"))
    (tmp_path / "offline").write_text("4-7\n")
    monkeypatch.setattr(onnx_runtime, "_OFFLINE_CORES", tmp_path / "offline")
    fix = onnx_runtime.find_fault().fix
    assert "cores 4-7 are offline" in fix and "nvpmodel" in fix


def test_the_real_one_has_no_fault_whatever_is_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    assert onnx_runtime.find_fault() is None
    assert onnx_runtime.installed_version() == onnx_runtime.load().__version__


def test_a_python_without_it_can_ask_all_the_same():
    program = (
        "import sys; sys.path.append(sys.argv[1]); from dlasplit_spaces import onnx_runtime; "
        "print(onnx_runtime.installed_version(), onnx_runtime.find_fault().found)"
    )
    packages = onnx_runtime.__file__.rpartition("/dlasplit_spaces/")[0]
    said = subprocess.check_output([sys.executable, "-IS", "-c", program, packages], text=True)
    assert said == "None ONNX Runtime is not installed\n"


@pytest.mark.slow
@pytest.mark.parametrize("command", ["search", "check", "rewrite"])
def test_a_command_gives_the_remedy(command, dense_model, tmp_path):
    flags = {
        "search": ["--study", "study", "--board", "sim:agx-orin", "--calib", "samples.npy"],
        "check": [],
        "rewrite": ["--out", "new.onnx"],
    }
    ran = run(command, dense_model, *flags[command], env=with_an_abort(tmp_path), cwd=tmp_path)
    assert ran.status == 1, ran.err
    assert "nvpmodel" in ran.err and "Traceback" not in ran.err
    assert not (tmp_path / "new.onnx").exists() and not (tmp_path / "study/study.json").exists()


@pytest.mark.slow
def test_a_study_loses_nothing_to_it_and_can_be_exported(dense_model, study, tmp_path):
    dlasplit.search(
        dense_model, study, board="sim:agx-orin", calib=tmp_path / "samples.npy", trials=2
    )
    before, aborting = dlasplit.status(study).trials, with_an_abort(tmp_path)
    ran = run("resume", study, "--trials", 4, env=aborting)
    assert ran.status == 1 and "nvpmodel" in ran.err, ran.err
    after = dlasplit.status(study).trials
    assert (after.complete, after.failed) == (before.complete, before.failed)
    ran = run("export", study, "--out", tmp_path / "bundle", "--trial", 0, env=aborting)
    assert ran.status == 0, ran.err


@pytest.mark.skipif(not shutil.which("taskset"), reason="there is no taskset on the path")
def test_a_session_keeps_to_the_cores_that_the_process_may_use(model):
    """A thread pinned to any other core is what makes ONNX Runtime print affinity errors."""
    core = min(os.sched_getaffinity(0))
    program = (
        "import os, sys; from dlasplit_spaces.accuracy.host import open_session; "
        "session = open_session(sys.argv[1]); "
        "print(*{c for t in os.listdir('/proc/self/task') for c in os.sched_getaffinity(int(t))})"
    )
    command = ["taskset", "-c", str(core), sys.executable, "-c", program, model]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == (f"{core}\n", "")
