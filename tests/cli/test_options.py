"""The Python API, the command line and the service all follow `SearchOptions`."""

import inspect
from dataclasses import MISSING, fields

import pytest

import dlasplit
from dlasplit import statuses
from dlasplit.cli.parser import build_parser
from dlasplit.goal import LIMITS
from dlasplit.options import OPTIONS, RESUME_OPTIONS, SearchOptions
from dlasplit.own_study import Problem
from dlasplit.service.page.form import FORM_OPTIONS
from dlasplit.service.schemas import BundleRequest, SearchRequest
from dlasplit_spaces.errors import InputError, Outage, RunError


def arguments_of(function):
    """Return the type and the default of each argument but the study and the goal."""
    return {
        name: (row.annotation, MISSING if row.default is row.empty else row.default)
        for name, row in inspect.signature(function).parameters.items()
        if name not in ("study", "goal")
    }


def test_the_python_signatures_spell_out_the_options():
    declared = {name: (option.annotation, option.default) for name, option in OPTIONS.items()}
    assert {*declared, "goal"} == {row.name for row in fields(SearchOptions)}
    assert arguments_of(dlasplit.search) == declared
    assert arguments_of(Problem).items() <= declared.items()
    assert arguments_of(dlasplit.resume).keys() == RESUME_OPTIONS.keys()


def test_a_request_has_the_same_defaults_and_none_of_the_operators_options(tmp_path):
    request = SearchRequest(name="s", upload="0" * 32, model="m.onnx")
    assert request.options(tmp_path) == SearchOptions(
        model=tmp_path / "m.onnx", calib=[], validate=[], shapes={}
    )
    assert OPTIONS.keys() - SearchRequest.model_fields.keys() == {"cluster", "plugins", "storage"}


@pytest.mark.parametrize("limit", LIMITS, ids=lambda limit: limit.name)
def test_each_limit_has_a_flag_a_field_of_the_api_and_one_on_the_form(limit):
    def parsed(*command):
        return vars(build_parser().parse_args([*command, limit.flag, "1"]))[limit.name]

    assert parsed("export", "s", "--out", "b") == 1
    assert getattr(BundleRequest(**{limit.name: 1}), limit.name) == 1
    if limit.name != "max_gpu_layers":  # for which a search has --dla-only
        assert parsed("search", "m.onnx", "--study", "s") == 1 and FORM_OPTIONS[limit.name].label


@pytest.mark.parametrize(
    ("error", "exit_status", "http_status", "received_as"),
    [
        (RunError("x"), 1, 503, RunError),
        (Outage("x"), 1, 503, RunError),
        (InputError("x"), 2, 400, InputError),
        (statuses.NoSuchStudy("x"), 2, 404, InputError),
        (statuses.UploadTooLarge("x"), 2, 413, InputError),
        (dlasplit.NoPlanError("x", None), 3, 409, dlasplit.NoPlanError),
    ],
)
def test_an_error_keeps_its_meaning_through_either_status(
    error, exit_status, http_status, received_as
):
    assert statuses.exit_status_of(error) == exit_status
    assert statuses.http_status_of(error) == http_status
    assert type(statuses.error_of_exit_status(exit_status, "x", lambda: None)) is received_as
    assert isinstance(statuses.error_of_http_status(http_status, "x", lambda: None), received_as)
