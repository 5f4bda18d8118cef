"""`doctor --deep` on the TensorRT double, which here computes its outputs with ONNX Runtime."""

import getpass
import re
import signal
import socket
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from dlasplit.doctor import collect
from dlasplit.doctor.cases import rule_cases
from dlasplit.doctor.checks import diagnose
from dlasplit.doctor.evaluate import evaluate
from dlasplit.doctor.logs import shortened
from dlasplit.doctor.privacy import Redactor
from dlasplit.doctor.recording import Power, TaskRecord, read_report
from dlasplit_spaces.errors import InputError, RunError
from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.parsers.log import read_log
from dlasplit_workers.trt import contention
from tests.support.commands import call, finish, start
from tests.support.models import shared
from tests.support.tensorrt import double_environment, journal
from tests.trt.test_doctor import machine_with

SENSOR = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon3"
RAILS = {
    f"{SENSOR}/in1_label": "VDD_IN",
    f"{SENSOR}/in1_input": "5000",
    f"{SENSOR}/curr1_input": "1200",
}


def use_double(monkeypatch, folder, only=None, **settings):
    """`only` names the engines to build, and leaves few rule cases, which makes a run quick."""
    for name, value in double_environment(folder, computes=True, **settings).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(contention, "LONG_S", 0.05)
    monkeypatch.setattr(contention, "SHORT_S", 0.05)
    if only is not None:
        every = collect.experiments
        monkeypatch.setattr(
            collect, "experiments", lambda dla: [e for e in every(dla) if e.name in only]
        )
        monkeypatch.setattr(collect, "rule_cases", lambda: rule_cases()[:4])


def by_topic(findings):
    return {finding.topic: finding for finding in findings}


@pytest.fixture(scope="module")
def whole_run(tmp_path_factory):
    """The folder and the diagnosis of one whole run on a board with two DLA cores."""
    folder = tmp_path_factory.mktemp("deep")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("DLASPLIT_LOCK_DIR", str(folder))
        use_double(monkeypatch, folder)
        root = machine_with(folder / "root", RAILS)
        return folder, diagnose(root=root, deep=True, out=folder / "doctor.json")


@pytest.fixture(scope="module")
def recording(whole_run):
    return read_report(whole_run[0] / "doctor.json").recording


def test_a_sound_board_passes_every_part_and_each_finding_has_its_meaning(whole_run):
    folder, diagnosis = whole_run
    findings = by_topic(diagnosis.findings)
    splits = ("Split in FP16", "Split in INT8", "Mixed precisions")
    formats = ["fp16:chw16", "int8:chw32"]
    formats += [f"{t}:{f}" for t in ("fp16", "int8") for f in ("dla_linear", "dla_hwc4", "linear")]
    topics = [
        *(split + part for split in splits for part in ("", ": outputs", ": profile")),
        *(f"I/O {name}" for name in formats),
        *("DLA only", "DLA only: outputs", "Standalone loadable"),
        *("TensorRT's fallback", "Subgraph limit", "DLA core 1", "Under load", "Power", "Time"),
    ]
    assert {topic: findings[topic].state for topic in topics} == dict.fromkeys(topics, "ok")
    assert diagnosis.healthy and all(finding.meaning for finding in diagnosis.findings)
    assert "2 DLA subgraphs" in findings["Split in INT8"].found
    assert "6.0 W idle" in findings["Power"].found
    assert any("Tanh (TensorRT: The double's DLA has no" in f.found for f in diagnosis.findings)
    assert {entry["core"] for entry in journal(folder, "load")} == {0, 1}
    tactics = {name for build in journal(folder, "build") for name in build["settings"]["tactics"]}
    assert tactics == {"EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"}


@pytest.mark.slow
def test_a_sound_board_under_tensorrt_11_passes_with_typed_models(monkeypatch, tmp_path):
    use_double(monkeypatch, tmp_path, version="11.4")
    diagnosis = diagnose(root=machine_with(tmp_path / "root", RAILS), deep=True, out=tmp_path / "d")
    states = {one.topic: (one.state, one.found) for one in diagnosis.findings}
    topics = [topic for topic in states if topic.startswith(("Split", "Mixed", "I/O", "Subgraph"))]
    assert len(topics) == 18 and [states[one] for one in topics if states[one][0] != "ok"] == []
    report = read_report(tmp_path / "d")
    assert evaluate(report.recording) == report.findings
    assert sum(bool(case.layers) for case in report.recording.cases) > len(rule_cases()) / 2


def test_the_file_replays_to_the_findings_that_were_shown(whole_run):
    folder, diagnosis = whole_run
    report = read_report(folder / "doctor.json")
    assert evaluate(report.recording) == report.findings
    assert report.findings == diagnosis.findings[-len(report.findings) :]


def test_the_file_is_small_and_holds_logs_but_nothing_of_the_users(whole_run):
    text = (whole_run[0] / "doctor.json").read_text()
    assert len(text) < 300_000 and "DLA Network Layer Information" in text
    for private in (whole_run[0], Path.home(), sys.prefix, "dlasplit-"):
        assert str(private) not in text
    assert not re.search(rf"\b{re.escape(socket.gethostname())}\b", text)


def test_paths_names_and_identifiers_are_taken_out_of_a_log(monkeypatch):
    monkeypatch.setenv("HOME", "/home/Ada Byron")
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: "rover7.lab.example")
    redact = Redactor(LocalMachine().readings().private_names)
    said = redact(
        'File "/home/Ada Byron/secret/run.py", ada@rover7: ../private/lib.so:/opt/acme/lib on '
        "rover7.lab.example, GPU-12345678-abcd-abcd-abcd-1234567890ab"
    )
    assert said == 'File "<path>", <name>@<name>: ..<path>:<path> on <name>, GPU-<id>'
    ours = "{ForeignNode[/net.0/Conv.../net.0/Relu]} /net_1/Conv_myl0_1 Format/Datatype adapter"
    assert redact(ours) == ours


def test_a_real_boards_long_log_reads_the_same_when_it_is_shortened():
    path = shared("jetson-logs/orin-trt10.3-resnet50-dla-int8.verbose-build.log")
    lines = path.read_text().splitlines()
    short = shortened(lines)
    whole, kept = read_log(lines), read_log(short)
    assert len(short) < len(lines) / 4 and whole.dla_blocks and whole.fallbacks
    assert replace(kept, trace=whole.trace) == whole


@pytest.mark.slow
def test_without_a_dla_its_part_is_skipped_and_the_gpus_is_done(capfd, tmp_path, monkeypatch):
    only = ("GPU in INT8", "I/O fp16:chw16", "I/O fp16:dla_linear", "Subgraph limit")
    use_double(monkeypatch, tmp_path, only, dla_cores=0, version="8.5")
    ran = call(capfd, "doctor", "--deep", "--out", tmp_path / "gpu.json")
    assert ran.status == 0 and "the DLA's part is skipped" in ran.out
    assert "A search here can choose precisions" in ran.out
    findings = read_report(tmp_path / "gpu.json").findings
    assert [finding.topic for finding in findings if finding.state == "ok"] == [
        *("GPU in INT8", "GPU in INT8: outputs", "GPU in INT8: profile", "I/O fp16:chw16"),
        *("Under load", "Time"),
    ]


def test_strides_that_leave_out_the_padding_are_a_fault_of_that_format(tmp_path, monkeypatch):
    only = ("I/O fp16:dla_linear", "I/O fp16:chw16")
    use_double(monkeypatch, tmp_path, only, fault="unpadded-strides", dla_cores=1)
    findings = by_topic(diagnose(deep=True).findings)
    padded, vectors = (findings[topic] for topic in only)
    assert (padded.state, vectors.state) == ("fault", "ok")
    assert "the input has 2268 bytes where NVIDIA gives 3456" in padded.found


def test_a_layer_that_falls_back_is_named(tmp_path, monkeypatch):
    use_double(monkeypatch, tmp_path, ["Split in FP16"], fault="refuse:/net.2/Conv", dla_cores=1)
    split = by_topic(diagnose(deep=True).findings)["Split in FP16"]
    assert split.state == "fault" and "/net.2/Conv is on gpu:fp16, not dla:fp16" in split.found


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "words"), [("crash", "signal 11"), ("hang", "hung")])
def test_a_build_that_fails_does_not_end_the_other_steps(tmp_path, monkeypatch, fault, words):
    use_double(monkeypatch, tmp_path, ("Split in FP16", "I/O fp16:chw16"), fault=fault)
    monkeypatch.setattr(collect, "SILENCE_S", 1.5 if fault == "hang" else 60)
    findings = by_topic(diagnose(deep=True).findings)
    split, port = findings["Split in FP16"], findings["I/O fp16:chw16"]
    assert (split.state, port.state) == ("fault", "warning")
    assert words in split.found and words in port.found
    assert findings["DLA core 1"].state == "unknown"


def test_a_case_that_kills_the_parser_spoils_no_other(tmp_path, monkeypatch):
    use_double(monkeypatch, tmp_path, only=())
    cases = rule_cases()[:4]
    # The double's parser dies of a type that it does not know.
    cases[1].model.graph.input[0].type.tensor_type.elem_type = 11
    cases[1].model.graph.output[0].type.tensor_type.elem_type = 11
    monkeypatch.setattr(collect, "rule_cases", lambda: cases)
    diagnose(deep=True, out=tmp_path / "doctor.json")
    recording = read_report(tmp_path / "doctor.json").recording
    assert [bool(case.layers) for case in recording.cases] == [True, False, True, True]
    assert "exited with status 1" in recording.cases[1].error
    traceback = "\n".join(recording.case_steps[0].log)
    assert 'File "<path>"' in traceback and str(Path(collect.__file__).parents[3]) not in traceback


def test_what_the_budget_leaves_no_time_for_is_named(tmp_path, monkeypatch):
    use_double(monkeypatch, tmp_path, ["Split in FP16"])
    monkeypatch.setattr(collect, "BUDGET_S", 0)
    spent = diagnose(deep=True).findings[-1]
    assert spent.state == "warning" and journal(tmp_path, "build") == []
    assert spent.found.endswith("skipped: 4 rule cases, Split in FP16, DLA core 1, Under load")


def test_without_onnx_runtime_the_engines_are_still_read_back(tmp_path, monkeypatch):
    def refuse(*_):
        raise RunError("ONNX Runtime crashes on this machine.")

    use_double(monkeypatch, tmp_path, ["Split in INT8"], dla_cores=1)
    monkeypatch.setattr(collect, "run_on_host", refuse)
    findings = by_topic(diagnose(deep=True).findings)
    topics = ("Reference", "Split in INT8", "Split in INT8: outputs")
    assert [findings[topic].state for topic in topics] == ["fault", "ok", "unknown"]


@pytest.mark.slow
def test_ctrl_c_leaves_no_child_and_no_files(tmp_path):
    (tmp_path / "tmp").mkdir()
    environment = double_environment(tmp_path, fault="hang") | {"TMPDIR": str(tmp_path / "tmp")}
    process = start("doctor", "--deep", env=environment)
    while not journal(tmp_path, "build") and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert finish(process).status == 130
    assert not psutil.pid_exists(journal(tmp_path, "build")[0]["pid"])
    assert list((tmp_path / "tmp").glob("dlasplit-*")) == []


def test_a_bad_out_is_refused_before_any_work(tmp_path):
    (tmp_path / "model.onnx").write_text("mine")
    for out, deep, words in (
        (tmp_path / "doctor.json", False, "Add --deep"),
        (tmp_path, True, "is a folder"),
        (tmp_path / "absent/doctor.json", True, "no folder that you can write to"),
        (tmp_path / "model.onnx", True, "would overwrite"),
    ):
        with pytest.raises(InputError, match=words):
            diagnose(deep=deep, out=out)


def changed(recording, name, step, **changes):
    """The findings after a change to one step of one engine."""
    engines = [
        replace(e, **{step: replace(getattr(e, step), **changes)}) if e.name == name else e
        for e in recording.engines
    ]
    return by_topic(evaluate(replace(recording, engines=tuple(engines))))


def test_each_broken_assumption_in_a_recording_is_found(recording):
    split = recording.engines[0]
    name, reply = split.name, split.run.reply
    assert changed(recording, name, "run", drift=0.05)[f"{name}: outputs"].state == "fault"
    no_dla_time = [[row, 0 if row.startswith("{") else ms] for row, ms in reply["profile"]]
    renamed = [[f"{row}?", ms] for row, ms in reply["profile"]]
    for rows in (no_dla_time, renamed, []):
        profile = changed(recording, name, "run", reply=reply | {"profile": rows})
        assert profile[f"{name}: profile"].state == "warning"
    unreadable = changed(
        recording, name, "run", reply=reply | {"profile": [["a row with no time"]]}
    )
    assert unreadable[name].state == "fault" and unreadable["Split in INT8"].state == "ok"
    no_blocks = tuple(line for line in split.build.log if "Precision: " not in line)
    inferred = changed(recording, name, "build", log=no_blocks)[name]
    assert inferred.state == "ok" and "inferred" in inferred.found
    fallback = next(engine for engine in recording.engines if engine.purpose == "fallback")
    silent = tuple(line for line in fallback.build.log if "[W]" not in line)
    assert changed(recording, fallback.name, "build", log=silent)[fallback.name].state == "warning"


def test_cores_rails_and_the_limit_are_judged_from_a_recording(recording):
    def evaluated(topic, **changes):
        return by_topic(evaluate(replace(recording, **changes)))[topic]

    wrong = replace(recording.other_cores[1], drift=1.0)
    assert evaluated("DLA core 1", other_cores={1: wrong}).state == "fault"
    assert evaluated("DLA core 1", other_cores={1: TaskRecord(error="it hung.")}).state == "fault"
    one_core = TaskRecord(reply=recording.load.reply | {"both_cores_fps": None})
    assert evaluated("Under load", load=one_core).state == "warning"
    assert evaluated("Power", power=Power(rails={"VDD_IN": 6000.0})).state == "warning"
    assert "may not read" in evaluated("Power", power=Power(unreadable=3)).found
    old_xavier = replace(recording.machine, chip="xavier", tensorrt="8.2.1")
    assert "over 8 subgraphs" in evaluated("Subgraph limit", machine=old_xavier).meaning
