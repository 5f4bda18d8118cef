"""Writing a plan's precisions into its ONNX model, which is how TensorRT 11 takes them.

`choices` decides the precision that each node gets, `quantization` where the Q/DQ nodes go and
with which scales, `source` loads the model and stores its weights, and `model` writes the graph.
"""
