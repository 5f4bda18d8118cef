"""The problem: an ONNX graph, the DLA's rules, groups of layers and plans for them."""

from dlasplit_spaces import telemetry

telemetry.turn_off()
