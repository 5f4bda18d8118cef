"""Lists of samples are read by the command, and never by the service."""

import numpy as np
import pytest

from tests.support.commands import call


@pytest.mark.slow
def test_listed_files_give_what_they_give_at_home(capfd, service, model, tmp_path):
    for number, sample in enumerate(np.random.default_rng(0).random((5, 1, 3, 64, 64), np.float32)):
        np.save(tmp_path / f"{number}.npy", sample)
    (tmp_path / "list.txt").write_text("4.npy 1\n0.npy 0\n2.npy 0\n")
    flags = ("--calib", tmp_path / "list.txt", tmp_path / "3.npy", tmp_path / "2.npy", model)
    flags += ("--board", "SIM:AGX-Orin", "--space", "Placement", "--sampler", "Random")
    flags += ("--trials", 2, "--max-drift", 5, "--json")
    there = call(capfd, "search", *flags, "--study", "listed", "--server", service.url)
    assert there.json == call(capfd, "search", *flags, "--study", tmp_path / "home").json
    assert "Sending 5 files" in there.err and there.err.count("means 500%") == 1


def test_an_uploaded_list_is_refused(service, model, tmp_path):
    upload = service.upload({"m.onnx": model.read_bytes(), "files": bytes(tmp_path / "a.png")})
    asked = {"name": "list", "upload": upload, "model": "m.onnx", "calib": ["files"]}
    answer = service.ask("POST", "/api/studies", json=asked | {"board": "sim:agx-orin"})
    assert "is a list of paths" in answer.json()["detail"]
