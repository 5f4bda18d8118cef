"""Reading a Jetson's module, power mode and clocks. A desktop or a container may lack any."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path

from dlasplit_spaces.errors import RunError

ROOT = Path("/")

_MODULES = {
    "p3701-0005": "AGX Orin 64GB",
    "p3701-0004": "AGX Orin 32GB",
    "p3767-0000": "Orin NX 16GB",
    "p3767-0001": "Orin NX 8GB",
}
_FAMILIES = {
    "p2888": "AGX Xavier",
    "p3668": "Xavier NX",
    "p3701": "AGX Orin",
    "p3767": "Orin Nano",
    "p3834": "AGX Thor",
}


def module(root: Path = ROOT) -> str | None:
    """Return the Jetson module's name, with its part number if the exact model is unknown."""
    compatible = read(root / "proc/device-tree/compatible")
    for family, sku in re.findall(r"(p\d{4})(-\d{4})?", compatible):
        if family in _FAMILIES:
            return _MODULES.get(family + sku, f"{_FAMILIES[family]} {family}{sku}")
    model = read(root / "proc/device-tree/model").strip("\0 \n")
    return model if model and "tegra" in compatible else None


def power_mode() -> str:
    """Return the name of the power mode that `nvpmodel` reports, or `unknown`."""
    nvpmodel = shutil.which("nvpmodel") or "/usr/sbin/nvpmodel"  # a service's PATH may lack it
    try:
        query = subprocess.run([nvpmodel, "-q"], capture_output=True, timeout=60)
    except OSError:
        return "unknown"
    except subprocess.TimeoutExpired:
        raise RunError("`nvpmodel -q` does not answer. Restart the board, then resume.") from None
    mode = re.search(r"NV Power Mode: *(\S+)", query.stdout.decode(errors="replace"))
    return mode[1] if mode else "unknown"


def clocks_locked(root: Path = ROOT) -> bool | None:
    """Return whether the GPU's and CPUs' lowest clocks equal their highest.

    `jetson_clocks` makes them so. The answer is `None` where the GPU's clocks cannot be read.
    """
    limits = [(read(gpu / "min_freq"), read(gpu / "max_freq")) for gpu in gpus(root)]
    if not limits or not all(low and high for low, high in limits):
        return None
    for cpu in (root / "sys/devices/system/cpu/cpufreq").glob("policy*"):
        limits.append((read(cpu / "scaling_min_freq"), read(cpu / "scaling_max_freq")))
    return all(low == high for low, high in limits)


def gpus(root: Path = ROOT) -> list[Path]:
    """Return the sysfs folders that hold the GPU's clocks."""
    devices = (root / "sys/class/devfreq").glob("*")
    return [device for device in devices if re.search("gpu|gv11b|ga10b", device.name)]


def cache_folder() -> Path:
    """Return the folder in which a board keeps files between searches."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(home, "dlasplit")


def read(path: Path) -> str:
    """Return the text of a system file, or an empty string if it cannot be read."""
    try:
        return path.read_text(errors="replace")
    except (OSError, TypeError):  # a zone that is powered down answers EAGAIN
        return ""
