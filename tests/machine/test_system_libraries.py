"""dlasplit must work in a minimal image, which has the C and C++ runtimes, zlib and no more."""

import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import dlasplit
from tests.machine.namespaces import unshare

LOCK = Path(__file__).parents[2] / "requirements/runtime.txt"
IN_EVERY_IMAGE = re.compile(r"ld-linux.*|lib(c|dl|m|pthread|resolv|rt|util|gcc_s|stdc\+\+|z)\.so.*")

# Covers each library of GLib and X11 that the loader knows with an empty file.
MASKED = r"""
for file in $(PATH=$PATH:/sbin ldconfig -p | awk '/lib(glib|gobject|gio|X|xcb)/ {print $NF}'); do
    mount --bind /dev/null "$file" || exit
done
exec "$@"
"""
WRITE_PAGES = """
import ctypes, sys
from dlasplit.cli.main import main

for library in ("libglib-2.0.so.0", "libgobject-2.0.so.0", "libX11.so.6"):
    try:
        ctypes.CDLL(library)
    except OSError:
        continue
    sys.exit(f"{library} can still be loaded")
study, model, layers = sys.argv[1:]
sys.exit(
    main(["report", study, "--out", "report.html"])
    or main(["check", model, "--html", "check.html"])
    or main(["inspect", layers, "--html", "inspect.html"])
)
"""
LAYERS = """{"Layers": [{"Name": "{ForeignNode[a]}", "LayerType": "DLA",
    "Inputs": [{"Name": "x", "Dimensions": [1, 8], "Format/Datatype": "Half"}],
    "Outputs": [{"Name": "y", "Dimensions": [1, 8], "Format/Datatype": "Half"}]}]}"""


@pytest.mark.slow
def test_pages_are_written_where_glib_and_x11_are_absent(model, study, tmp_path):
    masked = [*unshare("mount", programs=["mount"]), "sh", "-c", MASKED, "sh"]
    dlasplit.search(model, study, board="sim:agx-orin", sampler="random", trials=3)
    (tmp_path / "layers.json").write_text(LAYERS)
    command = [*masked, sys.executable, "-c", WRITE_PAGES, study, model, "layers.json"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    for page in ("report", "check", "inspect"):
        assert 'class="box dla' in (tmp_path / f"{page}.html").read_text()


@pytest.mark.skipif(not shutil.which("readelf"), reason="there is no readelf on the path")
def test_no_locked_package_links_to_a_library_that_a_minimal_image_lacks():
    lacking, libraries_read = {}, 0
    for package in map(Requirement, LOCK.read_text().splitlines()):
        if package.marker and not package.marker.evaluate():
            continue
        files = [
            file.locate()
            for file in metadata.files(package.name)
            if re.search(r"\.so(\.[\d.]+)?$", file.name)
        ]
        if not files:
            continue
        libraries_read += len(files)
        headers = subprocess.check_output(["readelf", "--dynamic", *files], text=True)
        needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", headers)) - {file.name for file in files}
        if unusual := {name for name in needed if not IN_EVERY_IMAGE.fullmatch(name)}:
            lacking[package.name] = unusual
    assert libraries_read and not lacking
