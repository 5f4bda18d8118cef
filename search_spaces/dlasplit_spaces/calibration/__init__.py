"""Finding the INT8 scale of each tensor. `sources.calibrate` is the entry point."""
