"""What the service makes of its page's forms and links, without a browser."""

import io
import math
import re
from dataclasses import replace

import onnx
import pytest
from PIL import Image

from dlasplit.options import GOAL_OPTIONS, OPTIONS
from dlasplit.results import Ending
from dlasplit.service.auth import own_page
from dlasplit.service.config import Config
from dlasplit.service.page import launching, resuming
from dlasplit.service.page.chart import BOTTOM, TOP, Point, progress_chart
from dlasplit.service.page.routes import front_page
from dlasplit.service.page.typed import FieldError, search_request
from dlasplit.service.page.wording import in_page_words
from dlasplit.service.studies import StudyService
from dlasplit.study.settings import Budget
from dlasplit.study.store import open_store
from dlasplit_spaces.errors import InputError
from tests.support.models import classifier
from tests.support.service import ended_job, stopped_copy


def picture():
    Image.new("RGB", (64, 64)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def dynamic_model():
    model = classifier()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    return onnx.ModelProto.SerializeToString(model)


def test_the_form_has_every_option_but_the_operators_and_names_no_flag():
    html = front_page().body.decode()
    offered = set(re.findall(r'data-field="(\w+)"', html))
    assert offered == {"name", "maximize", *OPTIONS, *GOAL_OPTIONS} - {
        "cluster",
        "storage",
        "plugins",
        "max_gpu_layers",
    }
    assert "--" not in html


def test_the_form_reads_values_as_the_flags_do(tmp_path):
    typed = {"model": ["model/w.data", "model/m.ONNX"], "time_s": "1h30", "fps": " 30 fps"}
    typed |= {"min_dla_share": "40%", "max_drift": "None", "seed": "", "front": True}
    typed |= {"shapes": "a:1x3x8x8,b:1x4\nin:0=2, 5"}
    options = search_request("s", "0" * 32, typed).options(tmp_path)
    assert (options.model, options.time_s, options.fps) == (tmp_path / "model/m.ONNX", 5400, 30)
    assert (options.goal.min_dla_share, options.goal.max_drift) == (0.4, math.inf)
    assert options.shapes == {"a": [1, 3, 8, 8], "b": [1, 4], "in:0": [2, 5]} and options.front


@pytest.mark.parametrize(
    ("typed", "field", "said"),
    [
        ({"trials": "2.5"}, "trials", "no whole number"),
        ({"trials": "0"}, "trials", "1 or more"),
        ({"boards": "65"}, "boards", "64"),
        ({"time_s": "soon"}, "time_s", "no duration"),
        ({"min_dla_share": "50"}, "min_dla_share", "Give “Least DLA share” a fraction"),
        ({"max_latency_ms": "nan"}, "max_latency_ms", "above 0"),
        ({"front": True, "sampler": "tpe"}, "front", "“Pareto front” needs"),
        ({"model": []}, "model", "Choose an ONNX file"),
        ({"model": ["a.onnx", "b.onnx"]}, "model", "Choose one model"),
        ({"model": ["a.png"]}, "model", "a.png is not an ONNX model"),
        ({"model": ["dynamic.onnx"]}, "shapes", "as in “Input shapes: images=1x3x64x64”."),
        ({"shapes": "other=1x3x64x64"}, "shapes", "the model's inputs are 'images'"),
        ({"beside": ["dynamic.onnx"]}, "beside", "no fixed size"),
        ({"calib": ["a.png", "b.png"]}, "space", "“Search space: imagenet” or “Search space: y"),
        ({"validate": ["a.png"]}, "space", "preprocessing"),
        ({"calib": ["a.png"], "space": "yolo"}, "calib", "1 usable sample"),
        ({"max_drift": "2%"}, "calib", "needs samples"),
        ({"space": "int8"}, "calib", "INT8 alone"),
        ({"space": ["s.yaml"]}, "space", "s.yaml, line 1"),
        ({"start_from": "none"}, "start_from", "has no study"),
    ],
)
def test_what_can_be_known_at_launch_is_refused_at_its_field(model, tmp_path, typed, field, said):
    service = StudyService(Config(root=tmp_path, token="unused"))
    files = {"m.onnx": model.read_bytes(), "dynamic.onnx": dynamic_model(), "s.yaml": b"what: 1"}
    upload = service.uploads.begin()
    for name, content in (files | {"a.png": picture(), "b.png": picture()}).items():
        service.uploads.path(upload, name).write_bytes(content)
    form = launching.LaunchForm(name="s", upload=upload, typed={"model": ["m.onnx"], **typed})
    with pytest.raises(FieldError) as refused:
        launching.launch(service, form)
    message = in_page_words(str(refused.value))
    assert (refused.value.field, said in message) == (field, True), message
    assert "--" not in message and str(tmp_path) not in message
    assert not (tmp_path / "jobs").exists()


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ({"plugins": "libmine.so"}, "no field"),
        ({"storage": "postgresql://"}, "no field"),
        ({"board": "mine:Board"}, "operator"),
        ({"metric": "mine:score", "max_metric_drop": "0"}, "operator"),
    ],
)
def test_the_form_cannot_set_what_is_the_operators(tmp_path, typed, said):
    service = StudyService(Config(root=tmp_path, token="unused"))
    form = launching.LaunchForm(name="s", typed={"model": ["m.onnx"], **typed})
    for step in (launching.outlook, launching.launch):
        with pytest.raises(InputError, match=said):
            step(service, form)


def test_commands_and_names_of_files_keep_their_flags():
    kept = "Run `dlasplit export --for cpp` on a--calib.onnx or --for.onnx, with --allow."
    assert in_page_words(kept) == kept


@pytest.fixture(scope="module")
def finished(tmp_path_factory, model):
    return ended_job(tmp_path_factory.mktemp("root"), "done", model, trials=2)


@pytest.mark.parametrize(
    ("reason", "typed", "outcome"),
    [
        (None, {"trials": "4"}, Budget(trials=4)),
        (None, {"trials": "4", "time_s": "1h"}, Budget(trials=4, time_s=3600)),
        (None, {"trials": "1"}, "has 2 trials already"),
        ("trials", {"trials": "2"}, "Give a total above 2"),
        ("time", {"trials": "4"}, "time is used up"),
        ("time", {"trials": "5"}, Budget(trials=5)),
        ("converged", {"trials": "9"}, "More trials would not be used"),
    ],
)
def test_a_study_is_resumed_only_if_it_has_something_to_do(finished, reason, typed, outcome):
    service = StudyService(Config(root=finished.root, token="unused"))
    job = stopped_copy(finished, f"copy{len(list(finished.root.glob('jobs/*')))}", total=4)
    with open_store(job.study, job.study.read_space()) as store:
        ended = reason and Ending(reason, "It ended.", 0.01)
        store.write_state(replace(store.read_state(), ended=ended, spent_s=0))
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            resuming.resume(service, job, typed)
        assert job.has_ended()
    else:
        resuming.resume(service, job, typed)
        assert job.study.read_settings().budget == outcome
        assert (job.describe().state, job.describe().total) == ("queued", outcome.trials)


@pytest.mark.parametrize("values", [[0.0], [1.0, 1.0], [0.5, None, 40.0], [0.0, 9.0]])
def test_every_point_lies_within_the_chart(values):
    marks = {"kind": "kept", "is_baseline": False, "is_best": False, "title": ""}
    chart = progress_chart([Point(trial=n, value=one, **marks) for n, one in enumerate(values)])
    assert all(TOP <= y <= BOTTOM for _, y, _ in chart.points) and len(chart.y_ticks) >= 2


@pytest.mark.parametrize("link", ["/docs", "/studies/a.1", "/api/studies/a/bundle?trial=3"])
def test_sign_in_returns_to_a_page_of_the_services(link):
    assert own_page(link) == link


@pytest.mark.parametrize(
    "link",
    [
        "https://elsewhere.invalid/",
        "//elsewhere.invalid",
        "/\\elsewhere.invalid",
        "/\t/elsewhere.invalid",
        "/studies/..//elsewhere.invalid",
        "javascript:alert(1)",
        "/studies/a\n",
        "/sign-out",
        "",
    ],
)
def test_sign_in_returns_nowhere_else(link):
    assert own_page(link) == "/"
