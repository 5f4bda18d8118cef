"""Turning off ONNX Runtime's telemetry, which its Linux wheels send to Microsoft by default.

ONNX Runtime reads an environment variable once, when it is imported. So the variable is set as soon
as any part of dlasplit is imported, before a user's board or metric is. Every child process
inherits it.
"""

import os
import sys

VARIABLE = "ORT_DISABLE_TELEMETRY"

CAME_TOO_LATE = "onnxruntime" in sys.modules and VARIABLE not in os.environ
"""Whether the user's program imported ONNX Runtime before dlasplit, without the variable."""


def turn_off() -> None:
    """Set the variable for this process and its children, whatever its value was."""
    os.environ[VARIABLE] = "1"
