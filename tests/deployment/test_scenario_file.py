"""Reading a scenario file, and refusing a bad one before anything is built."""

import pytest

from dlasplit import Goal
from dlasplit.deployment.request import scenario_request
from dlasplit.options import SearchOptions
from tests.support.commands import call


def entries(*lines):
    return "models:\n" + "".join(f"  - {{{line}}}\n" for line in lines)


def test_a_models_keys_overrule_the_flags_and_its_paths_are_beside_the_file(scenario):
    path = scenario(
        "\ufeffArrangement: threads\r\n"
        + entries(
            "name: a, model: near.onnx, fps: 30 Hz, deadline_ms: 20ms, shape: {Images: 8x3x9x9}",
            "name: b, model: far.onnx, space: fp16, max_drift: 2%, shape: [4, 3, 9, 9]",
        )
    )
    flags = SearchOptions(model=path, fps=15, space="int8", goal=Goal(max_drift=0.1))
    objective, arrangement, ((a, of_a), (b, of_b)) = scenario_request(flags)
    assert (objective, arrangement) == ("gpu-time", "threads")
    assert (a.fps, a.deadline_ms, b.fps, b.deadline_ms) == (30, 20, 15, None)
    assert (of_a.model, of_a.shapes) == (path.with_name("near.onnx"), {"Images": (8, 3, 9, 9)})
    assert (of_a.space, of_a.goal.max_drift) == ("int8", 0.1)
    assert (of_b.space, of_b.goal.max_drift, of_b.shapes) == ("fp16", 0.02, {"": (4, 3, 9, 9)})


def test_models_may_share_keys_by_an_anchor_and_turn_a_flag_off(scenario):
    path = scenario(
        "models:\n- &a {name: a, model: near.onnx, fps: 5, calib: , shape: {x: [1, 3, 9, 9]}}\n"
        "- {name: b, <<: *a, timing_only: false}"
    )
    (_, of_a), (b, of_b) = scenario_request(SearchOptions(model=path, timing_only=True)).models
    assert (b.name, b.fps, of_b.shapes) == ("b", 5, {"x": (1, 3, 9, 9)})
    assert of_a.timing_only and not of_b.timing_only


GOOD = "name: a, model: near.onnx, fps: 30"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (entries(f"{GOOD}, deadline: 5"), "line 2: unknown key 'deadline'. Did you mean"),
        (entries(GOOD, "name: A, model: far.onnx, fps: 1"), "two models are called 'A'"),
        (entries(GOOD, "name: b, model: gone.onnx, fps: 1"), "in b: There is no"),
        (entries("name: a, model: near.onnx, fps: 0"), "line 2: in a: The frame rate is 0"),
        (entries("name: a, model: near.onnx, fps: fast"), "'fast' is no frame rate"),
        (entries("name: a, model: near.onnx"), "Give it an `fps`"),
        (entries("model: near.onnx, fps: 1"), "name is missing"),
        (entries("name: ../a, model: near.onnx, fps: 1"), "cannot name a folder"),
        (entries("name: a, fps: 1"), "either a model or a bundle"),
        (entries("name: a, bundle: ., fps: 1, space: yolo"), "leave space out"),
        (entries("name: a, bundle: ., fps: 1"), "is no bundle of one engine"),
        (entries(f"{GOOD}, deadline_ms: 0"), "Give one above 0"),
        (entries(f"{GOOD}, space: yollo"), "neither a file nor a preset"),
        (entries(GOOD, "name: b, model: two.yaml, fps: 1"), "in b: two.yaml is a scenario"),
        (entries(GOOD, "name: b, model: far.onnx, fps: 1, shape: {x: 1x3}"), "In b: "),
        (entries(*(f"name: m{n}, model: near.onnx, fps: 1" for n in range(9))), "may have 8"),
        ("version: 2\n" + entries(GOOD), "version cannot be '2'"),
        (entries(f"{GOOD}, deadline_ms:5"), "line 2: 'deadline_ms:5' has no value"),
        (entries("name: a, model: near.onnx, fps: 1,000"), "'000' has no value"),
        (entries("name: a, bundle: ., fps: 1, validate: ."), "leave validate out"),
        ("", "is empty"),
    ],
)
def test_a_bad_scenario_gets_one_message_and_leaves_nothing(scenario, study, capfd, text, said):
    ran = call(capfd, "search", scenario(text), "--study", study, "--board", "sim:agx-orin")
    assert ran.status == 2 and said in " ".join(ran.err.split())
    assert "trial" not in ran.err and not study.exists()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--beside", "far.onnx"], "--beside does not go with a scenario"),
        (["--min-dla-share", "0.5"], "--min-dla-share does not go"),
        (["--maximize", "throughput", "--minimize", "energy"], "one objective"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused(scenario, capfd, monkeypatch, flags, said):
    monkeypatch.chdir(scenario().parent)
    ran = call(capfd, "search", "robot.yaml", "--study", "study", *flags)
    assert ran.status == 2 and said in " ".join(ran.err.split())
