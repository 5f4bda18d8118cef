"""Measuring a plan of one's own, keeping a plan in a file, retraining, and gating on a slowdown."""

import json
import shutil

import pytest

import dlasplit
from dlasplit import Goal, InputError, RunError
from dlasplit.boards import Failure
from dlasplit.cost_model import surrogate
from dlasplit_spaces.zoo.scenes import write_scenes
from tests.support.boards import Scripted, at_latency
from tests.support.commands import call
from tests.support.models import as_default_export, classifier, save

QUICK = {"space": "placement", "timing_only": True}
SIMULATED = "--board", "sim:agx-orin", "--space", "placement"
BY_HAND = "trtexec --int8 --useDLACore=0 --allowGPUFallback --layerDeviceTypes=/block1/*:GPU"


@pytest.fixture(scope="module")
def first(model, tmp_path_factory):
    study = tmp_path_factory.mktemp("first") / "study"
    dlasplit.search(model, study, board="sim:agx-orin", trials=7, **QUICK)
    return study


@pytest.fixture
def searched(first, study):
    return shutil.copytree(first, study)


@pytest.fixture
def write(tmp_path):
    def to_file(text):
        (path := tmp_path / "mine.txt").write_text(text)
        return path

    return to_file


def on_dla(result):
    return {layer.name.split("/")[1] for layer in result.layers if layer.device == "dla"}


def test_a_hand_split_becomes_a_trial_and_is_shown_beside_the_best(searched, write, capfd):
    before = dlasplit.status(searched)
    ran = call(capfd, "measure", searched, "--plan", write(BY_HAND), "--json")
    assert ran.json["trial"] == before.trials.complete
    assert f"Against trial {before.best.trial}" in ran.err and "/block1/" in ran.err
    again = dlasplit.measure(searched, write(BY_HAND), board=(board := Scripted()))
    assert again.trial == ran.json["trial"] and not board.built
    assert on_dla(again) >= {"stem", "block0"} and "block1" not in on_dla(again)
    assert dlasplit.resume(searched, trials=20).trials.complete > before.trials.complete


def test_a_command_with_no_layers_is_the_baseline(searched, write):
    found = dlasplit.measure(searched, write("trtexec --fp16 --useDLACore=1 --allowGPUFallback"))
    assert found == dlasplit.status(searched).baselines["fallback-fp16"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("trtexec --fp16 --layerDeviceTypes=/stem/Cnov:DLA", "Did you mean '/stem/Conv'"),
        ("layers: [{from: /stem/Conv, to: /head/Gem, device: gpu}]", "Did you mean '/head/Gemm'"),
        ("layers: [{from: /head/Gemm, to: /stem/Conv, device: gpu}]", "runs backwards"),
        ("layers: [{from: /stem/Conv, to: /stem/Relu, op: Gemm, device: gpu}]", "fits its rule"),
        ("trtexec --onnx=m.onnx", "--space full"),
        ("default: gpu:fp16\nrewrites: dense", "rewrites: dense"),
    ],
)
def test_a_plan_that_does_not_fit_builds_nothing(searched, write, text, said):
    with pytest.raises(InputError, match=said):
        dlasplit.measure(searched, write(text), board=(board := Scripted()))
    assert not board.built


def test_what_cannot_be_built_as_asked_is_named(searched, write, capfd):
    rules = "{match: /stem/Relu, device: dla}, {op: GlobalAveragePool, device: dla}"
    text = f"default: gpu:fp16\nlayers: [{rules}]\nbuild: {{optimization_level: 4}}"
    said = " ".join(call(capfd, "measure", searched, "--plan", write(text)).err.split())
    assert "would part: /stem/Relu" in said and "allow it: /head/GlobalAveragePool" in said
    assert "without optimization_level 4" in said


def test_a_failed_plan_is_kept_and_the_studys_board_stays(searched, write):
    broken = Scripted(
        lambda job, _: (
            not (job.engine or job.plan.automatic) and Failure("build-failed", "It broke.")
        )
    )
    with pytest.raises(RunError, match="It broke"):
        dlasplit.measure(searched, write(BY_HAND), board=broken)
    assert dlasplit.resume(searched).trials.failed == 1


def test_new_weights_are_calibrated_built_once_and_held_to_the_limits(
    first, model, tmp_path, capfd
):
    best = dlasplit.plan(first, file := tmp_path / "plan.yaml")
    assert len(file.read_text().splitlines()) <= 8
    images = write_scenes(tmp_path / "images", 6, (64, 64))
    words = "search", model, "--start-from", file, "--trials", 1, "--calib", images, "--json"
    words += "--board", "sim:agx-orin", "--space", "imagenet"
    kept = call(capfd, *words, "--study", tmp_path / "kept", "--max-drift", 0.5).json
    assert kept["trials"]["complete"] == 1 and 0 < kept["best"]["drift"] < 0.5
    assert kept["best"]["layers"] == [vars(layer) for layer in best.layers]
    assert call(capfd, *words, "--study", tmp_path / "broken", "--max-drift", 1e-4).status == 3


@pytest.mark.parametrize("kind", ["file", "bundle"])
def test_a_changed_model_keeps_what_matches_and_lists_the_rest(
    searched, write, tmp_path, capfd, kind
):
    trial = dlasplit.measure(searched, write(BY_HAND)).trial
    (dlasplit.plan if kind == "file" else dlasplit.export)(
        searched, out := tmp_path / "out", trial=trial
    )
    flags = *SIMULATED, "--timing-only", "--start-from", out, "--trials", 1, "--min-dla-share", 0
    deeper = save(classifier(blocks=3), tmp_path)
    ran = call(capfd, "search", deeper, "--study", tmp_path / "deeper", *flags)
    assert ran.status == 0 and ("/block2/" in ran.err or "layers, not" in ran.err)
    found = dlasplit.status(tmp_path / "deeper").best
    assert on_dla(found) >= {"stem", "block0"} and "block1" not in on_dla(found)


def test_a_search_from_a_plan_has_room_for_its_fp32_and_its_workspace(model, study, write):
    pinned = "--precisionConstraints=obey --layerPrecisions=/head/Gemm:fp32"
    file = write(f"{BY_HAND} {pinned} --memPoolSize=workspace:2048MiB")
    options = {"board": "sim:agx-orin", "goal": Goal(min_dla_share=0), "trials": 1, **QUICK}
    best = dlasplit.search(model, study, start_from=file, **options).best
    assert (best.layers[-1].precision, best.options.workspace_mib) == ("fp32", 2048)
    assert dlasplit.measure(study, file) == best


def test_a_plan_replaces_only_a_plan_file(first, write):
    with pytest.raises(InputError, match="no plan file"):
        dlasplit.plan(first, write("models: []"))
    dlasplit.plan(first, path := write("default: gpu:fp16"))
    assert "dla" in path.read_text()


def test_a_gate_judges_the_plan_that_would_be_exported(first, model, tmp_path):
    def search(name, **limits):
        options = {"board": "sim:agx-orin", "trials": 4, **QUICK}
        return dlasplit.search(model, tmp_path / name, goal=Goal(**limits), **options)

    search("on-gpu", min_dla_share=0)
    assert dlasplit.compare(tmp_path / "on-gpu", first).slowdown < 0.05
    assert dlasplit.compare(tmp_path / "on-gpu", first, max_slowdown=0.05).passes is False
    with pytest.raises(dlasplit.NoPlanError):
        search("none", max_latency_ms=1e-3)
    assert dlasplit.compare(first, tmp_path / "none", max_slowdown=0.9).passes is False


def test_a_plan_file_outlasts_an_exporters_new_numbers(tmp_path, write):
    options = {"board": "sim:agx-orin", "goal": Goal(min_dla_share=0), "trials": 1, **QUICK}
    start = write("default: gpu:fp16\nlayers: [{module: block0, device: dla, precision: int8}]")
    found = []
    for first_number in (0, 3):
        model = save(as_default_export(classifier(), first_number), tmp_path)
        study = tmp_path / f"study{first_number}"
        found.append(dlasplit.search(model, study, start_from=start, **options).best.layers)
        dlasplit.plan(study, start := tmp_path / "plan.yaml")
    old, new = ([(layer.device, layer.precision) for layer in layers] for layers in found)
    assert found[0] != found[1] and old == new and ("dla", "int8") in new


@pytest.mark.parametrize(
    ("board", "size", "inherits"),
    [("sim:agx-orin", 64, True), ("sim:orin-nx", 64, False), ("sim:agx-orin", 96, False)],
)
def test_costs_are_taken_over_only_where_they_hold(
    first, tmp_path, study, monkeypatch, board, size, inherits
):
    seen, collect = [], surrogate.collect_observations

    def counted(prior, engines, noise):
        seen.append(len(engines))
        return collect(prior, engines, noise)

    monkeypatch.setattr(surrogate, "collect_observations", counted)
    model = save(as_default_export(classifier(size=size)), tmp_path)
    own = dlasplit.search(model, study, board=board, start_from=first, trials=12, **QUICK).trials
    assert (seen[-1] > own.complete) == inherits


def test_a_slowdown_past_its_limit_exits_3(first, model, tmp_path, capfd):
    dlasplit.export(first, bundle := tmp_path / "bundle")
    slower = Scripted(lambda _, found: at_latency(found, 1.1 * found.timing.median_ms))
    dlasplit.search(
        model, new := tmp_path / "new", board=slower, start_from=bundle, trials=1, **QUICK
    )
    past = call(capfd, "compare", bundle, new, "--max-slowdown", "5%", "--json")
    assert past.status == 3 and past.json["slowdown"] == pytest.approx(0.1, abs=0.03)
    assert call(capfd, "compare", bundle, new, "--max-slowdown", "15%").status == 0
    assert call(capfd, "compare", new, bundle, "--max-slowdown", "0").status == 0
    assert call(capfd, "compare", bundle, new, "--max-slowdown", "5").status == 2
    (profile := tmp_path / "p.json").write_text(json.dumps([{"name": "a", "averageMs": 1}]))
    assert call(capfd, "compare", bundle, profile, "--max-slowdown", "5%").status == 2
