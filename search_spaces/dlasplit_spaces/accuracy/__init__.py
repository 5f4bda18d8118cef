"""How far a plan's outputs are from FP32's, and estimating that on the host."""
