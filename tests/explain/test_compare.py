"""`compare` on profiles and on studies, and the `--start-from` that prepares such a study."""

import json
from dataclasses import replace

import pytest

import dlasplit
from dlasplit.boards import Row
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from tests.support.boards import Scripted, at_latency
from tests.support.commands import call
from tests.support.models import save

COPY = "Reformatting CopyNode for Input Tensor 0 to b"


@pytest.fixture(scope="module")
def before(model, tmp_path_factory):
    study = tmp_path_factory.mktemp("before") / "study"
    dlasplit.search(model, study, board=Scripted(), timing_only=True, trials=8)
    return study


def test_profiles_are_matched_across_fusions_and_versions(tmp_path, capfd):
    profiles = {
        "a.json": [("a + r", 1), ("a + r input reformatter 0", 0.25), ("b", 1), ("c", 0.5)],
        "b.json": [("Reformatting CopyNode for Input Tensor 0 to a", 0.25), ("a", 1), ("r", 0.25)],
    }
    profiles["b.json"] += [(COPY, 0.125), ("b", 3), ("c_myl0_4", 0.5)]
    for name, rows in profiles.items():
        (tmp_path / name).write_text(json.dumps([{"name": n, "averageMs": ms} for n, ms in rows]))
    ran = call(capfd, "compare", *(tmp_path / name for name in profiles), "--json")
    changes = {
        key: [(c["name"], c["delta_ms"]) for c in ran.json[key]] for key in ("layers", "reformats")
    }
    assert changes["layers"] == [("b", 2), ("a + r", 0.25), ("c_myl0_4", 0)]
    assert [delta for _, delta in changes["reformats"]] == [0.125, 0]
    assert COPY in ran.err.partition("New reformats")[2]


def test_an_upgrade_is_traced_to_its_new_reformat(model, study, before):
    def slower(job, measured):
        rows = (*measured.profile, Row(COPY, 0.5, "reformat", tensor="new"))
        return replace(at_latency(measured, measured.timing.median_ms + 0.5), profile=rows)

    identity = replace(dlasplit.status(before).board, tensorrt="10.7.0")
    board = Scripted(slower, identity=identity)
    dlasplit.search(model, study, board=board, timing_only=True, trials=1, start_from=before)
    found = dlasplit.compare(before, study)
    assert found.identity == {"TensorRT": ("10.3.0", "10.7.0")}
    assert (found.reformats[0].name, found.reformats[0].a_ms) == (COPY, None)
    assert sum(change.delta_ms for change in found.layers + found.reformats) == pytest.approx(0.5)
    assert [plan.b_ms - plan.a_ms for plan in found.shared_plans] == [pytest.approx(0.5)]


def test_a_search_first_repeats_the_others_best_plans_even_across_a_resume(model, study, before):
    first = dlasplit.search(
        model, study, board=Scripted(), timing_only=True, trials=1, start_from=before
    )
    assert first.best.layers == dlasplit.status(before).best.layers
    board = Scripted()
    assert len(dlasplit.resume(study, board=board, trials=8).baselines) == 4
    plans = [(job.plan.automatic, tuple(job.plan.layers.values())) for job in board.built]
    assert len(set(plans)) == len(plans) and not plans[0][0]


def test_plans_in_a_precision_that_is_not_on_offer_take_the_nearest(model, study, before):
    found = dlasplit.search(model, study, board=Scripted(), trials=1, start_from=before)
    assert {layer.precision for layer in found.best.layers} == {"fp16"}


def test_another_models_study_is_refused_before_anything_is_made(tmp_path, study, before):
    net = OnnxBuilder()
    other = save(net.model(net.conv(net.input("x", 1, 3, 8, 8), 8)), tmp_path)
    with pytest.raises(dlasplit.InputError, match="another model"):
        dlasplit.search(other, study, board=Scripted(), start_from=before)
    assert not study.exists()
