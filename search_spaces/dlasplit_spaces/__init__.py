"""The search problem: ONNX graphs, the DLA's rules, groups of layers and plans for them.

`model` prepares a user's ONNX file, and `graph` describes the result as plain records. `dla` says
which nodes the DLA refuses, and `rewrites` makes variants of the model that it refuses less of.
`samples`, `calibration` and `accuracy` find INT8 scales and estimate what they cost. `space`
combines all of this into the set of plans that a search may try.
"""

from dlasplit_spaces import telemetry

telemetry.turn_off()
