"""Measurements behind the figures in the docs. Each runs as `python -m benchmarks.NAME`."""

import os

from dlasplit_spaces import telemetry

# These are read at import, by ONNX Runtime and by the library that downloads pretrained weights.
telemetry.turn_off()
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
