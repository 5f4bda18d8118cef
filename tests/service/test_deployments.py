"""Searches for a deployment in the service: from the command, the API and the page."""

import json
import zipfile

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.commands import call
from tests.support.service import TOKEN


@pytest.mark.slow
def test_a_scenario_gives_what_it_gives_at_home_and_resumes(capfd, service, model, tmp_path):
    np.save(tmp_path / "crops.npy", np.random.default_rng(0).random((4, 3, 64, 64), np.float32))
    (tmp_path / "half.yaml").write_text("precisions: [fp16]\nrewrites: none")
    (path := tmp_path / "robot.yaml").write_text(
        f"models:\n- {{name: a, model: {model}, fps: 30, calib: crops.npy, max_drift: none}}\n"
        f"- {{name: b, model: {model}, fps: 60, space: half.yaml, shape: 2x3x64x64}}"
    )
    flags = "--board", "sim:agx-orin", "--space", "placement", "--trials", 4, "--json"
    remote = "robot", "--server", service.url
    there = call(capfd, "search", path, *flags, "--study", *remote).json
    assert (
        there["deployment"]
        and there == call(capfd, "search", path, *flags, "--study", tmp_path / "home").json
    )
    more = call(capfd, "resume", *remote, "--trials", 5, "--json").json
    assert more["builds"]["a"] == 5
    exported = call(capfd, "export", *remote, "--out", tmp_path / "out", "--json").json
    assert exported == more["deployment"] and (tmp_path / "out/run_deployment.py").exists()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"model": "/etc/hostname"}, "no name for a file"),
        ({"model": "../m.onnx"}, "no name for a file"),
        ({"model": "m.onnx", "calib": "~"}, "not in the upload"),
        ({"model": "m.onnx", "space": "gone.yaml"}, "The upload has no"),
        ({"model": "m.onnx", "metric": "os:getpid"}, "--allow"),
        ({"bundle": "."}, "takes no bundle"),
        ({"model": "m.onnx", "fps": 0}, "s.yaml, line 1"),
    ],
)
def test_an_uploaded_scenario_reaches_nothing_but_its_upload(service, model, keys, said):
    text = json.dumps({"models": [{"name": "a", "fps": 1, **keys}]})
    upload = service.upload({"m.onnx": model.read_bytes(), "s.yaml": text.encode()})
    asked = {"name": "bad", "upload": upload, "model": "s.yaml", "board": "sim:agx-orin"}
    detail = service.ask("POST", "/api/studies", json=asked).json()["detail"]
    assert said in detail and upload not in detail


@pytest.mark.slow
def test_the_page_launches_a_scenario_and_gives_its_bundle(service, model, tmp_path):
    (path := tmp_path / "one.yaml").write_text(
        f"models: [{{name: a, model: {model.name}, fps: 30}}]"
    )
    with chromium() as browser:
        page = browser.new_page(base_url=service.url)
        assert page.request.post("/sign-in", data={"token": TOKEN}).ok
        page.goto("/")
        page.locator("[name=name]").fill("from-page")
        page.locator("input[name=model]").set_input_files([path, model])
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        page.locator("[name=board]").fill("sim:agx-orin")
        page.locator("[name=trials]").first.fill("2")
        page.locator("[name=maximize]").select_option("throughput")
        page.get_by_role("button", name="Launch").click()
        expect(page.locator('tr[data-name="from-page"]')).to_contain_text(
            "The best deployment", timeout=120_000
        )
        page.goto("/studies/from-page")
        expect(page.locator("#status")).to_contain_text("Most throughput")
        page.get_by_role("button", name="Bundle of each-device").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download anyway").click()
        assert "a-dla1/plan.json" in zipfile.ZipFile(download.value.path()).namelist()
