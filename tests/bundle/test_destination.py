"""Replacing a bundle in a folder that also holds the user's own files."""

import hashlib
import io
import json
import zipfile
from types import SimpleNamespace

import pytest

from dlasplit import InputError, RunError
from dlasplit.bundle.destination import drafted
from dlasplit.client.download import fetch_bundle

CPP = {"plan.json": "1", "cpp/main.cpp": "main", "cpp/bundle.h": "core 0"}
TRITON = {"plan.json": "2", "triton/net/1/model.plan": "engine"}


def manifest(files):
    hashes = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}
    return {"manifest.json": json.dumps({"dlasplit": "1", "sha256": hashes})}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def export(out, files):
    with drafted(out) as draft:
        put(draft, files | manifest(files))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "manifest.json")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_an_earlier_bundle_goes_with_its_folders(bundle):
    export(bundle, TRITON)
    (bundle / "empty").mkdir()
    export(bundle, CPP)
    assert contents(bundle) == CPP
    assert {path.name for path in bundle.iterdir()} == {
        "plan.json",
        "manifest.json",
        "cpp",
        "empty",
    }


def test_the_users_own_and_changed_files_stay(bundle):
    export(bundle, CPP)
    put(bundle, built := {"cpp/build/run_engine": "elf"})
    export(bundle, changed := CPP | {"cpp/bundle.h": "core 1"})
    assert contents(bundle) == changed | built
    put(bundle, edited := {"cpp/main.cpp": "mine"})
    export(bundle, TRITON)
    assert contents(bundle) == TRITON | built | edited


@pytest.mark.parametrize(
    ("mine", "named"),
    [("cpp/main.cpp", "cpp/main.cpp"), ("cpp", "cpp"), ("cpp/main.cpp/notes", "cpp/main.cpp")],
)
def test_nothing_changes_where_the_users_file_is_in_the_way(bundle, mine, named):
    export(bundle, TRITON)
    put(bundle, {mine: "mine"})
    with pytest.raises(InputError, match=f"its own {named}, which"):
        export(bundle, CPP)
    assert contents(bundle) == TRITON | {mine: "mine"}


def test_a_manifest_removes_nothing_outside(bundle, tmp_path):
    put(tmp_path, {"outside/kept": "x"})
    names = ["../outside/kept", str(tmp_path / "outside/kept"), "link/kept", "", "a\0b"]
    put(bundle, manifest(dict.fromkeys(names, "x")))
    (bundle / "link").symlink_to(tmp_path / "outside")
    export(bundle, CPP)
    assert contents(tmp_path / "outside") == {"kept": "x"} and (bundle / "link").is_symlink()


@pytest.mark.parametrize("link", ["cpp", "plan.json", "manifest.json"])
def test_no_link_is_written_through_or_replaced(bundle, tmp_path, link):
    export(elsewhere := tmp_path / "elsewhere", CPP)
    put(bundle, {} if link == "manifest.json" else manifest(CPP))
    bundle.mkdir(exist_ok=True)
    (bundle / link).symlink_to(elsewhere / link)
    with pytest.raises(InputError, match=f"its own {link}, which"):
        export(bundle, CPP | {"cpp/bundle.h": "core 1"})
    assert contents(elsewhere) == CPP


@pytest.mark.parametrize(
    "sent",
    [
        CPP | manifest(CPP) | {"cpp/main.cpp": "rot"},
        CPP | manifest(CPP) | {"cpp/unlisted": ""},
        CPP | manifest(CPP | {"../outside": "x"}),
        CPP | {"manifest.json": "[]"},
        CPP,
    ],
)
def test_a_download_must_be_what_its_manifest_lists(bundle, sent):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in sent.items():
            archive.writestr(name, text)
    put(bundle, {"outside": "x"})
    answer = SimpleNamespace(iter_content=lambda size: [data.getvalue()], headers={})
    with pytest.raises(RunError, match="damaged on its way"):
        fetch_bundle(SimpleNamespace(ask=lambda *_, **__: answer), "", {}, bundle)
    assert contents(bundle) == {"outside": "x"}
