"""Commands on a board behind a real OpenSSH server, and what they do when the link fails."""

import json
import logging
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import dlasplit
from dlasplit_workers.ssh import link
from dlasplit_workers.trt import contention
from tests.support.commands import call, finish, start
from tests.support.ssh import ADDRESS, HOST, PORT, board_behind_ssh, wait_until
from tests.support.tensorrt import journal

pytestmark = pytest.mark.slow

QUICK = "--space", "fp16", "--trials", 2


@pytest.fixture
def jetson(tmp_path_factory):
    with board_behind_ssh(tmp_path_factory) as board:
        yield board


def hang_in_a_build(jetson, begin):
    """Call `begin`, and return its answer once a build hangs. Later logins build as usual."""
    jetson.use(fault="hang")
    begun = begin()
    wait_until(lambda: jetson.board.processes("launch.py build"))
    jetson.use()
    return begun


def test_a_search_is_killed_resumed_and_exported(jetson, model, study, tmp_path, capfd, caplog):
    words = "search", model, "--study", study, "--board", "ssh://jetson", *QUICK
    search = hang_in_a_build(jetson, lambda: start(*words))
    search.send_signal(signal.SIGKILL)
    finish(search)
    wait_until(lambda: not jetson.pythons(), timeout=10)

    with caplog.at_level(logging.DEBUG, "dlasplit"):
        summary = dlasplit.resume(study)
    assert summary.trials.complete == 2 and summary.best.dla_share > 0.5
    assert not [record for record in caplog.records if hasattr(record, "bytes_sent")]
    assert [build["cached_builds"] for build in journal(jetson.disk, "build")][-2:] == [0, 1]
    assert not jetson.pythons() and not list(jetson.disk.glob(".cache/dlasplit/scratch/*"))

    dlasplit.export(study, out := tmp_path / "out")
    found = call(capfd, "inspect", out / "model.engine", "--board", ADDRESS, "--json").json
    assert found["dla_subgraphs"] == summary.best.dla_subgraphs


@pytest.mark.parametrize("fault", ["reboot", "cable"])
def test_a_lost_board_is_waited_for_and_leaves_no_orphan(jetson, model, study, fault, monkeypatch):
    monkeypatch.setattr(link, "SILENCE_S", 9)
    options = {"board": ADDRESS, "space": "fp16", "trials": 2}
    with ThreadPoolExecutor() as pool:
        search = hang_in_a_build(
            jetson, lambda: pool.submit(dlasplit.search, model, study, **options)
        )
        if fault == "reboot":
            jetson.power_off()
        else:
            jetson.board.ip("link set dev eth0 down")
        wait_until(lambda: not jetson.pythons() and dlasplit.status(study).waiting)
        if fault == "reboot":
            jetson.start()
        else:
            jetson.board.ip("link set dev eth0 up")
        summary = search.result(120)
    assert (summary.trials.complete, summary.failures) == (2, ())
    assert not list(jetson.disk.glob(".cache/dlasplit/scratch/*"))


def test_typed_models_are_sent_without_their_weights(jetson, model, study, caplog):
    jetson.use(version="11.4")
    with caplog.at_level(logging.DEBUG, "dlasplit"):
        summary = dlasplit.search(model, study, board=ADDRESS, space="placement", trials=3)
    sent = [record.args[0] for record in caplog.records if hasattr(record, "bytes_sent")]
    assert summary.trials.complete == 3 and sent.count("weights.bin") == 1 < len(sent)


def test_check_and_doctor_ask_the_board(jetson, model, capfd):
    jetson.use(version="8.5")
    assert "8.5" in call(capfd, "check", model, "--board", ADDRESS, "--json").json["board"]
    doctor = call(capfd, "doctor", "--board", ADDRESS, "--json")
    findings = {one["topic"]: one for one in doctor.json["findings"]}
    assert findings["TensorRT"]["found"].startswith("8.5") and findings["Disk"]["state"] == "fault"
    strict = call(capfd, "doctor", "--board", ADDRESS, "--json", "--strict")
    assert (doctor.status, strict.status) == (0, 1)


def test_the_deep_checks_run_there(jetson, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(contention, "LONG_S", 0.05)
    monkeypatch.setattr(contention, "SHORT_S", 0.05)
    call(capfd, "doctor", "--deep", "--board", ADDRESS, "--out", report := tmp_path / "doctor.json")
    recording = json.loads(report.read_text())["recording"]
    formats = [engine for engine in recording["engines"] if engine["purpose"] == "format"]
    assert formats and all(engine["run"]["reply"] for engine in formats)
    assert recording["load"]["reply"]["both_cores_fps"] and "scratch" not in report.read_text()


def test_each_cause_of_a_refusal_gets_its_fix(jetson, model, study, capfd):
    def error(board=ADDRESS):
        ran = call(capfd, "search", model, "--study", study, "--board", board, *QUICK)
        assert ran.status == 1 and not study.exists()
        return " ".join(ran.err.split())

    jetson.use(fault="no-tensorrt")
    assert "apt install python3-libnvinfer" in error()
    assert "Nothing listens" in error(f"ssh://{HOST}:1")
    (jetson.disk / "authorized_keys").write_text("")
    assert f"ssh-copy-id -p {PORT} root@{HOST}" in error()
    known = jetson.client / "known_hosts"
    known.write_text(f"[{HOST}]:{PORT} {(jetson.client / 'key.pub').read_text()}")
    assert "ssh-keygen -R" in error()
    known.write_text("")
    assert "accept the key" in error() and not known.read_text()
    assert "accept the key" in json.dumps(call(capfd, "doctor", "--board", ADDRESS, "--json").json)


def test_several_boards_share_the_builds_and_a_bad_one_is_left_out(jetson, model, study, capfd):
    boards = ADDRESS, "ssh://jetson", f"ssh://{HOST}:1"
    flags = [word for board in boards for word in ("--board", board)]
    ran = call(capfd, "search", model, "--study", study, *flags, *QUICK)
    assert ran.status == 0 and "on 2 boards" in ran.err and "Nothing listens" in ran.err
    (plan := study / "plan.yaml").write_text("layers: [{match: /stem/*, device: dla}]")
    assert call(capfd, "measure", study, "--plan", plan, "--board", boards[-1]).status == 1
