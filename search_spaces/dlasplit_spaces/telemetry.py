"""Turning off ONNX Runtime's telemetry, which its Linux wheels send to Microsoft by default.

ONNX Runtime reads its switch once, when it is imported. So the switch is set as soon as any part of
dlasplit is imported, before a user's board or metric is. Every child process inherits it.
"""

import os
import sys

SWITCH = "ORT_DISABLE_TELEMETRY"

CAME_TOO_LATE = "onnxruntime" in sys.modules and SWITCH not in os.environ
"""Whether the user's program imported ONNX Runtime before dlasplit, and without the switch."""


def turn_off() -> None:
    """Set the switch for this process and its children, whatever its value was."""
    os.environ[SWITCH] = "1"
