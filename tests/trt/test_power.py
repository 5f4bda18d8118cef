import os
import statistics
import subprocess
from pathlib import Path

import pytest

from dlasplit_workers.machine.power import mean_watts, module_watts, tegrastats_rails, unreadable
from tests.support.models import shared

AGX_ORIN = {
    "1-0040": {1: "VDD_GPU_SOC", 2: "VDD_CPU_CV", 3: "VIN_SYS_5V0", 7: "sum of shunt voltages"},
    "1-0041": {1: "NC", 2: "VDDQ_VDD2_1V8AO", 3: "NC"},
}
NX = {"7-0040": {1: "VDD_IN", 2: "VDD_CPU_GPU_CV", 3: "VDD_SOC"}}


def with_sensors(root, chips):
    """Channel n draws n amperes at 5 V."""
    for address, labels in chips.items():
        folder = root / "sys/bus/i2c/drivers/ina3221" / address / "hwmon/hwmon3"
        folder.mkdir(parents=True)
        for n, label in labels.items():
            (folder / f"in{n}_label").write_text(f"{label}\n")
            (folder / f"in{n}_input").write_text("5000\n")
            (folder / f"curr{n}_input").write_text(f"{n}000\n")
    return root


@pytest.mark.parametrize(("chips", "watts"), [(AGX_ORIN, 30), (NX, 5)])
def test_no_rail_is_counted_twice(tmp_path, chips, watts):
    assert mean_watts(0.1, with_sensors(tmp_path, chips)) == watts


def test_rails_that_only_root_can_read_are_told_from_no_rails(tmp_path, monkeypatch):
    assert unreadable(tmp_path) == unreadable(with_sensors(tmp_path, NX)) == []
    locked = next(tmp_path.rglob("curr2_input"))
    locked.chmod(0)
    if os.geteuid() == 0:  # root reads any file, so answer by the mode as for another user
        monkeypatch.setattr(os, "access", lambda path, _: bool(Path(path).stat().st_mode & 0o004))
    assert unreadable(tmp_path) == [locked]


def test_the_boards_unit_lets_the_services_group_read_the_rails_and_nothing_more(tmp_path):
    deploy, state = Path(__file__).parents[2] / "deploy", tmp_path / "state"
    unit = (deploy / "dlasplit-board.service").read_text()
    assert "ExecStartPre=-+/opt/dlasplit/run rails" in unit.splitlines()
    state.mkdir()
    if os.geteuid() == 0:
        os.chown(state, -1, 54321)
    settings = {
        "PATH": os.environ["PATH"],
        "DLASPLIT_HEAD": "unused",
        "DLASPLIT_STATE": str(state),
        "DLASPLIT_SYSFS": str(tmp_path / "sys"),
    }
    subprocess.run([deploy / "run", "rails"], env=settings, check=True)  # a board without rails

    files = list(with_sensors(tmp_path, AGX_ORIN).glob("sys/**/hwmon3/*"))
    limit = files[0].with_name("curr1_crit")
    limit.touch(0o600)
    for file in files:
        file.chmod(0o400)
    subprocess.run([deploy / "run", "rails"], env=settings, check=True)
    found = {(file.stat().st_mode & 0o777, file.stat().st_gid) for file in files}
    assert found == {(0o440, state.stat().st_gid)}
    assert limit.stat().st_mode & 0o777 == 0o600


def test_tegrastats_stands_in_for_a_rail_that_cannot_be_read(tmp_path, monkeypatch):
    next(with_sensors(tmp_path, AGX_ORIN).rglob("1-0040/*/*/curr2_input")).unlink()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert mean_watts(0.1, tmp_path) is None

    said = "RAM 4072/62841MB GPU@48C GPU 1000mW/9mW SOC 2500mW/9mW\\nGPU 70000mW/9mW SO"
    (tmp_path / "tegrastats").write_text(f"#!/bin/sh\nprintf '{said}'\nexec /bin/sleep 60\n")
    (tmp_path / "tegrastats").chmod(0o755)
    assert mean_watts(1.5, tmp_path) == 3.5


@pytest.mark.parametrize(
    ("name", "milliwatts"),
    [
        ("orin-agx-jetpack6-resnet50-dla-int8", 5349 + 2708 + 6522),
        ("xavier-agx-jetpack5", 3903 + 5450 + 3214 + 0 + 1011 + 3607),
    ],
)
def test_published_logs_give_their_known_means(name, milliwatts):
    lines = shared(f"jetson-logs/{name}.tegrastats.log").read_text().splitlines()
    mean = statistics.fmean(module_watts(tegrastats_rails(line)) for line in lines)
    assert mean == pytest.approx(milliwatts / 1000, abs=0.003)
