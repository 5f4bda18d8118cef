import pytest

from dlasplit_workers.machine import system


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("compatible", "name"),
    [
        ("nvidia,p3737-0000+p3701-0005\0nvidia,p3701-0005\0nvidia,tegra234\0", "AGX Orin 64GB"),
        ("nvidia,p3768-0000+p3767-0000-super\0nvidia,tegra234\0", "Orin NX 16GB"),
        ("nvidia,p3768-0000+p3767-0005\0nvidia,tegra234\0", "Orin Nano p3767-0005"),
        ("nvidia,p2822-0000+p2888-0001\0nvidia,tegra194\0", "AGX Xavier p2888-0001"),
        ("acme,carrier\0nvidia,tegra234\0", "Acme Box"),
        ("acme,server\0", None),
    ],
)
def test_the_module_comes_from_the_device_tree(tmp_path, compatible, name):
    files = {"proc/device-tree/compatible": compatible, "proc/device-tree/model": "Acme Box\0"}
    assert system.module(write(tmp_path, files)) == name


@pytest.mark.parametrize(
    ("gpu_min", "cpu_min", "locked"), [("9", "7", True), ("3", "7", False), ("9", "1", False)]
)
def test_clocks_are_locked_when_every_minimum_is_the_maximum(tmp_path, gpu_min, cpu_min, locked):
    files = {
        "sys/class/devfreq/17000000.ga10b/min_freq": gpu_min,
        "sys/class/devfreq/17000000.ga10b/max_freq": "9",
        "sys/class/devfreq/15340000.vic/min_freq": "1",
        "sys/devices/system/cpu/cpufreq/policy0/scaling_min_freq": cpu_min,
        "sys/devices/system/cpu/cpufreq/policy0/scaling_max_freq": "7",
    }
    assert system.clocks_locked(write(tmp_path, files)) is locked


def test_a_desktop_tells_nothing(tmp_path):
    assert (system.module(tmp_path), system.clocks_locked(tmp_path)) == (None, None)


@pytest.mark.parametrize(
    ("output", "mode"), [("NV Power Mode: MODE_30W\\n2", "MODE_30W"), ("NVPM ERROR", "unknown")]
)
def test_the_power_mode_comes_from_nvpmodel(tmp_path, monkeypatch, output, mode):
    write(tmp_path, {"nvpmodel": f"#!/bin/sh\nprintf '{output}'\n"})
    (tmp_path / "nvpmodel").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert system.power_mode() == mode
