"""Measuring how far a plan's outputs are from those of FP32, and estimating that on the host."""
