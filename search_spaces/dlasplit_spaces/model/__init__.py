"""From a user's ONNX file to a prepared model. Only this folder needs the ONNX libraries."""
