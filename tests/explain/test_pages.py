"""The pages, in a real browser."""

import json

import pytest

import dlasplit
from dlasplit.boards import Failure
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.boards import Scripted, number_of
from tests.support.browser import chromium, visiting
from tests.support.commands import call
from tests.support.models import classifier, save

pytestmark = pytest.mark.slow

HOSTILE = '</title></svg><img src=x onerror=alert(1)></script>"{{7*7}}$\\frac'


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def about(page, selector):
    return page.locator(f"{selector} > title").all_text_contents()


def test_a_studys_page_shows_its_graph_timeline_trials_and_failures(
    browser, tmp_path, study, capfd
):
    source = classifier()
    next(node for node in source.graph.node if node.op_type == "GlobalAveragePool").name = HOSTILE
    board = Scripted(lambda job, _: number_of(job) == 3 and Failure("crashed", HOSTILE))
    best = dlasplit.search(
        save(source, tmp_path), study, board=board, space="placement", timing_only=True, trials=6
    ).best
    assert call(capfd, "report", study, "--out", tmp_path / "new/page.html").status == 0
    with visiting(browser, (tmp_path / "new/page.html").as_uri()) as page:
        assert "simulated AGX Orin" in page.inner_text(".banner")
        overview, layers = ".viewer:first-child", ".viewer:last-child"
        assert len(about(page, f"{overview} .box.dla.int8")) == best.dla_subgraphs
        costs = [float(text.split()[0]) for text in about(page, f"{overview} .box.transfer")]
        assert sum(costs) == pytest.approx(best.transfer_ms, abs=0.002)
        assert page.locator(f"{layers} .box.gpu text").count() == 2 * len(
            about(page, f"{layers} .box.gpu")
        )
        titles = page.locator(".timeline h3").all_inner_texts()
        assert [title.split()[0] for title in titles] == ["Best", "fallback-int8", "gpu-int8"]
        assert page.locator(".charts svg").count() == 2
        assert HOSTILE in page.inner_text("main > table:last-child")
        page.fill("input[type=search]", "averaging")
        assert page.inner_text(f"{layers} .picked").startswith(
            f"{HOSTILE}\nthe DLA has no averaging"
        )
        assert page.locator("img").count() == 0


def test_a_study_whose_every_build_failed_has_a_page(browser, model, study, tmp_path):
    with pytest.raises(dlasplit.RunError):
        dlasplit.search(model, study, board=Scripted(lambda *_: Failure("crashed", "no")), trials=2)
    dlasplit.report(study, tmp_path / "page.html")
    with visiting(browser, (tmp_path / "page.html").as_uri()) as page:
        assert page.get_by_text("crashed").count() == 2


def test_a_thousand_nodes_are_drawn_at_a_size_to_read_and_can_be_found(browser, tmp_path):
    net = OnnxBuilder()
    x = net.input("x", 1, 4, 8, 8)
    for block in range(250):
        net.scope = f"/block{block}"
        y = net.op("Elu" if block % 10 else "Relu", net.conv(x, 4))
        x = net.op("Add", net.conv(y, 4), x)
    dlasplit.check(save(net.model(x), tmp_path), html=tmp_path / "page.html")
    with visiting(browser, (tmp_path / "page.html").as_uri()) as page:
        page.fill("input[type=search]", "/block249/Elu")
        box, pane = (page.locator(s).last.bounding_box() for s in (".box.gpu.found", ".pane"))
        assert box["width"] >= 200 and pane["y"] < box["y"] < pane["y"] + pane["height"]


def test_an_inspected_runs_page_draws_the_engines_own_layers(browser, tmp_path):
    def layer(name, kind, source, result):
        ends = [
            [{"Name": t, "Dimensions": [1, 500], "Format/Datatype": "Half"}]
            for t in (source, result)
        ]
        return {"Name": name, "LayerType": kind, "Inputs": ends[0], "Outputs": ends[1]}

    copy = "Reformatting CopyNode for Input Tensor 0 to {ForeignNode[a]}"
    layers = [
        layer(copy, "Reformat", "x", "Reformatted x"),
        layer("{ForeignNode[a]}", "DLA", "Reformatted x", "y"),
        layer(HOSTILE, "Softmax", "y", "z"),
    ]
    (tmp_path / "l.json").write_text(json.dumps({"Layers": layers}))
    (tmp_path / "p.json").write_text(
        json.dumps([{"name": x["Name"], "averageMs": 1} for x in layers])
    )
    dlasplit.inspect([tmp_path / "l.json", tmp_path / "p.json"], html=tmp_path / "page.html")
    with visiting(browser, (tmp_path / "page.html").as_uri()) as page:
        costs = [text.split("\n")[0] for text in about(page, ".viewer:last-child .box.transfer")]
        assert costs == ["1.000 ms, 1.0 kB", "no copy, 1.0 kB"]
        assert page.locator(".lane i").count() == 3 and page.locator("img").count() == 0
