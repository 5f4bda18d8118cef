"""Reading what TensorRT reports: build logs, engine layers and profiles."""
