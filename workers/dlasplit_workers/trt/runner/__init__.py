"""What runs on the board's own Python: 3.8 syntax, and only TensorRT, NumPy and the CUDA driver.

`build_engine.py` and `load_engine.py` are copied into bundles, so each must stand alone.
"""
