"""This process's peak memory."""

from pathlib import Path


def peak_mb() -> float:
    """Return the peak resident memory. Unlike `ru_maxrss`, it is not inherited from the parent."""
    peak_kib = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return int(peak_kib) * 1024 / 1e6
