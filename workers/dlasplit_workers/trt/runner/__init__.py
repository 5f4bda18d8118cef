"""The code that runs on the board's own Python, which may be as old as 3.8.

It may use only TensorRT, NumPy and the CUDA driver. `build_engine.py` and `load_engine.py` are
copied into bundles, so each must stand alone.
"""
