"""The problem: an ONNX graph, the DLA's rules, groups of layers and plans for them."""
