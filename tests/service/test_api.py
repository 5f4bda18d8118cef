"""The routes: against their own schema, and against what they must refuse."""

import io
import re
import time

import onnx
import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, given, settings
from onnx.external_data_helper import set_external_data
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.support.commands import run
from tests.support.models import classifier

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def launch(service, name, model, **fields):
    upload = service.upload({"m.onnx": model})
    asked = {"name": name, "upload": upload, "model": "m.onnx", "board": "sim:agx-orin", **fields}
    return service.ask("POST", "/api/studies", json=asked)


@pytest.fixture(scope="module")
def schema(service):
    return schemathesis.openapi.from_url(f"{service.url}/openapi.json", headers=service.web.headers)


@pytest.fixture(scope="module")
def finished(service, model):
    board = "tests.support.boards:Scripted"
    assert launch(service, "done", model.read_bytes(), trials=2, board=board).status_code == 201
    deadline = time.monotonic() + 120
    while (study := service.ask("GET", "/api/studies/done").json())["exit_status"] is None:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert study["state"] == "finished", study


@pytest.mark.slow
def test_every_route_keeps_to_the_schema(service, schema, finished):
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) >= 15
    for operation in operations:
        for mode in schemathesis.GenerationMode:

            @settings(max_examples=8, suppress_health_check=list(HealthCheck))
            @given(operation.as_strategy(generation_mode=mode) | operation.as_strategy())
            def conforms(case):
                case.call_and_validate(headers=dict(service.web.headers), checks=CHECKS)

            conforms()
        if operation.method == "get" and "{name}" in operation.path:
            case = operation.Case(path_parameters={"name": "done"})
            answer = case.call_and_validate(headers=dict(service.web.headers), checks=CHECKS)
            assert answer.status_code == 200


def test_all_but_health_and_sign_in_need_the_token(service, schema):
    routes = [(m, p) for p, methods in schema.raw_schema["paths"].items() for m in methods]
    routes += [("get", path) for path in ("/", "/docs", "/openapi.json", "/web/app.js", "/else")]
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": "dlasplit=wrong"}):
        let_in = {
            path
            for method, path in routes
            if requests.request(
                method, service.url + re.sub(r"{\w+}", "a", path), headers=headers
            ).status_code
            != 401
        }
        assert let_in == {"/health", "/sign-in"}


def test_a_cookie_changes_nothing_for_another_sites_page(service):
    browser, token = requests.Session(), service.web.headers["Authorization"].split()[1]
    assert browser.post(f"{service.url}/sign-in", json={"token": "wrong"}).status_code == 401
    assert browser.post(f"{service.url}/sign-in", json={"token": token}).ok
    for origin, status in ((service.url, 201), ("http://127.0.0.1:1", 401)):
        answer = browser.post(f"{service.url}/api/uploads", headers={"Origin": origin})
        assert answer.status_code == status


@pytest.mark.parametrize(
    "path", ["..%2Fout", "a/..%2F..%2F..%2Fout", "%2Fout", "a%00b", "a%2F%2Fb"]
)
def test_no_upload_lands_outside_its_folder(service, path):
    upload = service.upload({})
    assert service.ask("PUT", f"/api/uploads/{upload}/{path}", data=b"x").status_code == 400
    assert not list(service.root.parent.rglob("out"))


def test_an_upload_over_the_limit_is_dropped_whole(service):
    upload = service.upload({"a": bytes(2_000_000)})
    answer = service.ask("PUT", f"/api/uploads/{upload}/b", data=io.BytesIO(bytes(1_100_000)))
    assert answer.status_code == 413 and "3 MB" in answer.json()["detail"]
    assert not (service.root / "uploads" / upload).exists()


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"board": "os:getcwd"}, "--allow"),
        ({"goal": {"metric": "os:getcwd", "max_metric_drop": 0}}, "--allow"),
        ({"space": "../../token"}, "no name for a file"),
        ({"calib": ["/etc"]}, "no name for a file"),
        ({"start_from": "../done"}, "start_from"),
        ({"storage": "postgresql://"}, "storage"),
    ],
)
def test_a_request_names_no_code_and_no_file_of_the_services(service, model, fields, said):
    answer = launch(service, "refused", model.read_bytes(), **fields)
    assert answer.status_code in (400, 422) and said in answer.json()["detail"]
    assert not (service.root / "jobs/refused").exists()


@pytest.mark.parametrize("in_attribute", [False, True])
def test_a_models_weights_cannot_lie_outside_its_upload(service, in_attribute):
    model = classifier()
    tensor = onnx.helper.make_tensor("t", onnx.TensorProto.UINT8, [4], b"1234", raw=True)
    set_external_data(tensor, "../../token")
    if in_attribute:
        model.graph.node.append(onnx.helper.make_node("Constant", [], ["t"], value=tensor))
    else:
        model.graph.initializer.append(tensor)
    answer = launch(service, "refused", model.SerializeToString())
    assert answer.status_code == 400 and "outside its own folder" in answer.json()["detail"]


@pytest.mark.slow
def test_it_listens_on_loopback_and_shares_its_folder_with_no_other(service):
    assert service.url.startswith("http://127.0.0.1:")
    second = run("serve", "--root", service.root, "--port", 0)
    assert second.status == 2 and "Another service" in second.err
