"""A Python that has TensorRT, but cannot import it, is not said to lack TensorRT."""

import contextlib
import os
import sys

import pytest

from dlasplit_spaces.errors import RunError
from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.trt.environment import PYTHON_VARIABLE, find_environment
from tests.support.commands import call
from tests.support.models import classifier, save

NO_FILE = "cannot open shared object file: No such file or directory"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Give the board's Python modules with these sources."""

    def write(**sources):
        folder = tmp_path / "site"
        folder.mkdir()
        for module, source in sources.items():
            (folder / f"{module}.py").write_text(source)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        monkeypatch.setenv(PYTHON_VARIABLE, sys.executable)

    return write


def failing(message):
    return f"raise ImportError({message!r})"


@pytest.mark.parametrize("command", ["search", "check", "doctor"])
def test_each_command_names_the_dlas_compiler_and_its_package(install, capfd, tmp_path, command):
    install(tensorrt=failing(f"libnvdla_compiler.so: {NO_FILE}"))
    model = save(classifier(), tmp_path)
    arguments = {"search": (model, "--study", tmp_path / "study"), "check": (model,), "doctor": ()}
    ran = call(capfd, command, *arguments[command])
    said = " ".join((ran.out + ran.err).split())
    assert "libnvdla_compiler.so" in said and "apt install nvidia-l4t-dla-compiler" in said
    assert "TensorRT was not found" not in said
    assert (ran.status == 0) == (command == "check")


@pytest.mark.parametrize(
    ("sources", "words"),
    [
        ({"tensorrt": failing("/lib/libnvdla_compiler.so: file too short")}, "l4t-dla-compiler"),
        ({"tensorrt": failing(f"libnvos.so: {NO_FILE}")}, "libnvos.so.*--runtime nvidia"),
        ({"tensorrt": failing(f"libcudnn.so.8: {NO_FILE}")}, "libcudnn.so.8.*nvidia-jetpack"),
        ({"tensorrt": "import ctypes; ctypes.CDLL('libabsent.so.1')"}, "libabsent.*LD_LIBRARY"),
        ({"tensorrt": failing("tensorrt.so: undefined symbol: f")}, "undefined symbol.*again"),
        ({"tensorrt": "", "numpy": "raise ModuleNotFoundError('numpy')"}, "NumPy.*python3-numpy"),
    ],
)
def test_the_remedy_follows_what_is_lacking(install, sources, words):
    install(**sources)
    with (
        contextlib.closing(LocalMachine()) as children,
        pytest.raises(RunError, match=f"has TensorRT, but .*{words}"),
    ):
        find_environment(children)
