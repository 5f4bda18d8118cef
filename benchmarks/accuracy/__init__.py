"""A trained ResNet-18 under limits on drift: `python -m benchmarks.accuracy`."""
