"""The real board: TensorRT, driven in child processes on the Python that has it."""
