"""The command `inspect`, which reads TensorRT's logs, profiles and engines."""
