"""TensorRT's messages, written out at once so that a crash loses none."""

from __future__ import annotations

import contextlib
import re
import sys

import tensorrt as trt

# A line or two for every kernel that is tried: most of a verbose log, and of no use afterwards.
_CHATTER = re.compile(r"(Fastest )?Tactic(:| Name:)|.* Set Tactic Name: |\*+ Autotuning ")


class Logger(trt.ILogger):  # type: ignore[misc]
    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.warnings: list[str] = []

    def log(self, severity: trt.ILogger.Severity, message: str) -> None:
        level = "E" if severity.name == "INTERNAL_ERROR" else severity.name[0]
        if level == "W":
            self.warnings.append(message)
        if level == "V" and _CHATTER.match(message):
            return
        # An exception cannot cross TensorRT. The parent notices a full disk by itself.
        with contextlib.suppress(OSError):
            sys.stdout.buffer.write(f"[TRT] [{level}] {message}\n".encode(errors="replace"))
            sys.stdout.buffer.flush()
