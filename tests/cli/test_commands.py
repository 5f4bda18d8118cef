import subprocess
import sys
from argparse import ArgumentTypeError

import pytest

from dlasplit import quantities
from tests.support.commands import call, run
from tests.support.models import classifier, save

RESULT_KEYS = {"trial", "latency_ms", "transfer_ms", "gpu_ms", "dla_share", "drift"}
RESULT_KEYS |= {"dla_subgraphs", "layers"}


@pytest.fixture
def search(capfd, model, study):
    def searched(*flags, model=model):
        return call(capfd, "search", model, "--study", study, "--board", "sim:agx-orin", *flags)

    return searched


def test_json_is_one_object_with_the_promised_keys(search, capfd, study):
    found = search("--timing-only", "--trials", 5, "--json").json
    assert found["simulated"] is True
    assert found["trials"].items() >= {"complete": 5, "failed": 0, "running": 0}.items()
    assert all(one.keys() >= RESULT_KEYS for one in (found["best"], *found["baselines"].values()))
    assert found["best"]["layers"][0].keys() == {"name", "device", "precision"}
    assert call(capfd, "status", study, "--json").json == found
    assert call(capfd, "resume", study, "--json").json == found


def test_people_get_progress_a_table_and_the_trade(search):
    ran = search("--trials", 3)
    assert "Trial 1 (fallback-fp16): simulated" in ran.err and "left]" in ran.err
    for words in ("simulated AGX Orin", "gpu-fp16", "transfer ms", "GPU time, at", "x the latency"):
        assert words in ran.out
    assert "stay on the GPU" in ran.out


def test_people_are_told_when_the_best_plan_is_tensorrts_own_or_no_split(search):
    ran = search("--trials", 2, "--min-dla-share", 0)
    assert "No searched plan beats gpu-fp16" in ran.out and "None is on the DLA" in ran.out


def test_a_total_below_the_trials_done_is_explained(search, capfd, study):
    search("--trials", 4, "--sampler", "random")
    ran = call(capfd, "resume", study, "--trials", 3)
    assert "For 3 more, give 7" in ran.err and "4 of 4 done" in ran.err


def test_exports_goal_flags_change_only_what_they_name(search, capfd, study, tmp_path):
    search("--timing-only", "--trials", 4, "--min-dla-share", "10%")
    export = ("export", study, "--out", tmp_path / "out", "--json")
    assert call(capfd, *export, "--minimize", "transfer").json["dla_share"] > 0.1
    assert call(capfd, *export, "--min-dla-share", 0).json["dla_share"] == 0


@pytest.mark.parametrize(
    "flags", [("--max-latency", "0.0001ms"), ("--min-dla-share", 1, "--space", "fp16")]
)
def test_limits_that_cannot_be_met_end_with_status_3_and_an_object(search, tmp_path, flags):
    (tmp_path / "space.yaml").write_text("layers: [{match: /stem/Conv, device: gpu}]")
    ran = search(*flags, "--space", tmp_path / "space.yaml", "--trials", 3, "--json")
    assert (ran.status, ran.json["best"]) == (3, None)
    assert "Error: " in ran.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--board", "sim:orin"), "sim:agx-orin"),
        (("--board", "jetson"), "is no board"),
        (("--board", "no_such_module:board"), "Cannot load the board"),
        (("--trials", 0), "1 or more"),
        (("--boards", -1), "1 or more"),
        (("--seed", -1), "0 or more"),
        (("--dla-core", 2), "--dla-core 0 or 1"),
        (("--min-dla-share", 50), "from 0 to 1"),
        (("--max-latency", "nan"), "above 0"),
        (("--time", "soon"), "like 90s"),
        (("--shape", "1x3xHxW"), "like images="),
        (("--shape", "a=1", "--shape", "a=2"), "two shapes"),
        (("--space", "missing.yaml"), "neither a file nor a preset"),
        (("--calib", "missing.cache"), "Cannot read"),
        (("--cluster", "head"), "HOST:PORT"),
        (("--trails", 3), "--trails"),
    ],
)
def test_bad_input_gets_one_message_status_2_and_leaves_nothing(search, study, flags, message):
    ran = search(*flags, "--json")
    assert (ran.status, ran.out) == (2, "")
    assert ran.err.startswith("Error: ") and ran.err.count("\n") == 1 and message in ran.err
    assert not study.exists()


def test_a_second_search_does_not_touch_the_first(search, capfd, study):
    first = search("--trials", 2, "--json").json
    assert "dlasplit resume" in search().err
    assert call(capfd, "status", study, "--json").json == first


@pytest.mark.parametrize("words", [["status"], ["resume"], ["export", "--out", "unused"]])
def test_a_folder_that_is_no_study_is_said_and_left_empty(capfd, tmp_path, words):
    ran = call(capfd, *words, tmp_path)
    assert ran.status == 2 and "is no study" in ran.err
    assert not list(tmp_path.iterdir())


def test_names_stay_text_in_the_terminal(search, tmp_path):
    model = classifier(batch="n")
    model.graph.input[0].name = model.graph.node[0].input[0] = "[/bold]:smile:\x1b[2J"
    ran = search(model=save(model, tmp_path))
    assert "[/bold]:smile:" in ran.err and "\x1b" not in ran.err


@pytest.mark.slow
def test_what_a_users_board_prints_stays_out_of_the_json(model, study, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from dlasplit_workers.simulator.board import simulated_board\n"
        "def board():\n"
        "    print('warming up')\n"
        "    return simulated_board('xavier-nx')\n"
    )
    flags = ("--board", "mine:board", "--trials", 2, "--json")
    ran = run("search", model, "--study", study, *flags, cwd=tmp_path)
    assert ran.json["trials"]["complete"] == 2 and "warming up" in ran.err


@pytest.mark.slow
def test_start_up_and_a_board_import_nothing_heavy():
    def loaded(module):
        code = f"import sys, {module}; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    heavy = {"numpy", "onnx", "optuna", "pydantic", "ray"}
    assert not loaded("dlasplit.cli.main") & heavy
    assert not loaded("dlasplit_workers.cluster.host") & (heavy | {"dlasplit"})
    assert "ray" not in loaded("dlasplit.tuner.session")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("30m", 1800), ("1h30m", 5400), ("1.5H", 5400), ("5 min", 300)],
)
def test_durations(text, seconds):
    assert quantities.duration(text) == seconds


@pytest.mark.parametrize("text", ["", "h", "-5m", "1.2.3", "500ms", "2 weeks"])
def test_what_is_no_duration(text):
    with pytest.raises(ArgumentTypeError):
        quantities.duration(text)


@pytest.mark.parametrize("text", ["in:0=1x3x8", "in:0:1x3x8", "in:0=1,3,8"])
def test_shapes(text):
    assert quantities.shape(text) == ("in:0", (1, 3, 8))


@pytest.mark.parametrize("text", ["1x3x8", "1,3,8", "[1, 3, 8]"])
def test_a_shape_without_a_name_gets_the_empty_name(text):
    assert quantities.shape(text) == ("", (1, 3, 8))
