"""The service's own page, in a real browser."""

import zipfile

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, visiting
from tests.support.service import TOKEN, serving

pytestmark = pytest.mark.slow

expect.set_options(timeout=90_000)


def test_signing_in_launching_stopping_resuming_and_fetching(model, tmp_path):
    upload = {"name": "<img src=x>.onnx", "mimeType": "a/b", "buffer": model.read_bytes()}
    with (
        serving(tmp_path / "root", env={"DLASPLIT_SIM_BUILD_SECONDS": "1"}) as service,
        chromium() as browser,
        visiting(browser, service.url) as page,
    ):
        page.get_by_label("token").fill(TOKEN)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_label("Name").fill("from-the-page")
        page.get_by_label("ONNX model").set_input_files(upload)
        page.get_by_label("Board").fill("sim:agx-orin")
        page.get_by_label("Timing only").check()
        page.get_by_label("Runtime").select_option("cpp")
        page.get_by_role("button", name="Launch").click()

        studies = page.locator("#studies")
        expect(page.locator("#boards")).to_contain_text("working")
        studies.get_by_role("button", name="Stop").click()
        expect(studies).to_contain_text("stopped")
        studies.get_by_role("button", name="Resume").click()
        expect(studies).to_contain_text("finished")
        expect(studies).to_contain_text("ms (simulated)")
        assert upload["name"] in studies.inner_text() and not page.locator("img").count()

        studies.get_by_role("button", name="Log").click()
        expect(page.locator("#log")).to_contain_text("Trial 3")
        with page.expect_download() as download:
            studies.get_by_role("link", name="bundle").click()
        assert "cpp/main.cpp" in zipfile.ZipFile(download.value.path()).namelist()
        studies.get_by_role("link", name="report").click()
        expect(page.locator(".strip i").first).to_be_visible()
        page.goto(f"{service.url}/docs")
        expect(page.get_by_text("/api/boards")).to_be_visible()
