"""A TensorRT logger that writes each message at once, so that a crash loses none."""

from __future__ import annotations

import contextlib
import re
import sys
import time

import tensorrt as trt

# A line or two for every kernel that is tried: most of a verbose log, and of no use afterwards.
_KERNEL_TIMING = re.compile(r"(Fastest )?Tactic(:| Name:)|.* Set Tactic Name: |\*+ Autotuning ")
_QUIET_S = 1


class Logger(trt.ILogger):  # type: ignore[misc]
    """A logger to standard output, by whose growth the parent tells a slow build from a hang.

    The lines about single kernels are left out. While TensorRT says nothing else, one short line
    a second stands for them.
    """

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.warnings: list[str] = []
        self._written_at = time.monotonic()

    def log(self, severity: trt.ILogger.Severity, message: str) -> None:
        level = "E" if severity.name == "INTERNAL_ERROR" else severity.name[0]
        if level == "W":
            self.warnings.append(message)
        if level != "V" or not _KERNEL_TIMING.match(message):
            self._write(f"[TRT] [{level}] {message}\n")
        elif time.monotonic() - self._written_at >= _QUIET_S:
            self._write("[dlasplit] [V] TensorRT is still timing kernels.\n")

    def _write(self, line: str) -> None:
        self._written_at = time.monotonic()
        # An exception cannot cross TensorRT. The parent notices a full disk by itself.
        with contextlib.suppress(OSError):
            sys.stdout.buffer.write(line.encode(errors="replace"))
            sys.stdout.buffer.flush()
