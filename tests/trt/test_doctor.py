import subprocess
import sys

import pytest

from dlasplit.doctor.checks import diagnose
from dlasplit_spaces import onnx_runtime
from dlasplit_workers.machine import power, thermal
from tests.support.commands import call
from tests.support.tensorrt import double_environment

ORIN_NX = {"proc/device-tree/compatible": "nvidia,p3768-0000+p3767-0000\0nvidia,tegra234"}
NANO = {"proc/device-tree/compatible": "nvidia,p3768-0000+p3767-0003\0nvidia,tegra234"}
THERMAL = "sys/class/thermal"


def machine_with(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("files", "double", "state", "words"),
    [
        (ORIN_NX, {"dla_cores": 2}, "ok", "2 cores"),
        (NANO | {".dockerenv": ""}, {"dla_cores": 0}, "warning", "Orin Nano p3767-0003 has none"),
        (ORIN_NX | {".dockerenv": ""}, {"dla_cores": 0}, "fault", "container hides"),
        (ORIN_NX, {"dla_cores": 0}, "fault", "sees none"),
        (ORIN_NX, {"dla_cores": 0, "version": "10.16"}, "fault", "no DLA support"),
    ],
)
def test_a_module_without_a_dla_is_told_from_one_that_is_hidden(
    tmp_path, monkeypatch, files, double, state, words
):
    for name, value in double_environment(tmp_path, **double).items():
        monkeypatch.setenv(name, value)
    findings = diagnose(root=machine_with(tmp_path / "root", files)).findings
    cores = next(finding for finding in findings if finding.topic == "DLA cores")
    assert cores.state == state and words in cores.found
    assert all(finding.fix for finding in findings if finding.state in ("warning", "fault"))


def test_a_machine_without_tensorrt_is_unfit(capfd, tmp_path, monkeypatch):
    for name, value in double_environment(tmp_path, fault="no-tensorrt").items():
        monkeypatch.setenv(name, value)
    ran = call(capfd, "doctor")
    assert ran.status == 1 and "python3-libnvinfer" in ran.out
    assert call(capfd, "doctor", "--json").json["healthy"] is False


def test_unreadable_rails_and_a_crashing_onnx_runtime_are_found(tmp_path, monkeypatch):
    for name, value in double_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    # The tests may run as root, who can read any file.
    monkeypatch.setattr(power, "unreadable", lambda root: [root / "in1_input"])
    monkeypatch.setattr(onnx_runtime, "_CHECK_SCRIPT", "import os; os.abort()")
    diagnosis = diagnose(root=tmp_path)
    findings = {finding.topic: finding for finding in diagnosis.findings}
    assert findings["Rails"].state == "warning" and "chmod" in findings["Rails"].fix
    assert findings["ONNX Runtime"].state == "fault" and not diagnosis.healthy


def test_a_light_install_runs_the_plain_checks_and_says_what_deep_needs(tmp_path, monkeypatch):
    for name, value in double_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    absent = ("numpy", "onnx", "onnx_ir", "onnxruntime", "pydantic", "optuna")
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
        "from dlasplit.cli.main import main\n"
        "print('statuses', main(['doctor']), main(['doctor', '--deep']))"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "statuses 0 1" in ran.stdout, ran.stderr
    assert "they need numpy, onnx," in ran.stdout and "Install dlasplit in full" in ran.stdout


@pytest.mark.parametrize(("device", "throttled"), [("pwm-fan", False), ("devfreq-gpu", True)])
def test_temperature_is_read_from_the_real_sensors_and_a_fan_is_no_throttle(
    tmp_path, device, throttled
):
    zones = {"gpu-thermal": "71500\n", "cv0-thermal": "-256000\n", "PMIC-Die": "100000\n"}
    files = {f"{THERMAL}/cooling_device0/type": device, f"{THERMAL}/cooling_device0/cur_state": "2"}
    for number, (kind, reading) in enumerate(zones.items()):
        zone = f"{THERMAL}/thermal_zone{number}"
        files |= {f"{zone}/type": kind, f"{zone}/temp": reading}
    with thermal.watching_temperature(machine_with(tmp_path, files)) as seen:
        pass
    assert seen == thermal.ThermalState(71.5, throttled)
