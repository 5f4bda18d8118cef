"""An ONNX model as plain records, and what can be worked out from its structure."""
