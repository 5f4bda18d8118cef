"""The boards: the protocol, real TensorRT, simulated Jetsons, and boards reached over Ray."""
