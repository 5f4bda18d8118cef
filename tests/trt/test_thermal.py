"""A board's temperature and throttling, from a made-up sysfs to the `Measurement`."""

import pytest

from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.trt.board import TensorRTBoard


@pytest.mark.parametrize(("cooling_state", "throttled"), [("0", False), ("2", True)])
def test_a_measurement_has_the_hottest_zone_and_any_throttling(
    bench, monkeypatch, cooling_state, throttled
):
    root = bench.folder / "root"
    devices = {
        "thermal_zone0": {"type": "CPU-therm", "temp": "61000"},
        "thermal_zone1": {"type": "GPU-therm", "temp": "83500"},
        "thermal_zone2": {"type": "PMIC-Die", "temp": "100000"},
        "cooling_device0": {"type": "pwm-fan", "cur_state": "3"},
        "cooling_device1": {"type": "thermal-devfreq-0", "cur_state": cooling_state},
    }
    for device, files in devices.items():
        folder = root / "sys/class/thermal" / device
        folder.mkdir(parents=True)
        for name, text in files.items():
            (folder / name).write_text(f"{text}\n")
    bench.board = TensorRTBoard(LocalMachine(root))
    measured = bench.measure()
    assert (measured.temperature_c, measured.throttled) == (83.5, throttled)
