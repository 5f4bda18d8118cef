"""Turning a user's ONNX file into a prepared model. `prepare` runs the steps in order.

The modules here import the ONNX libraries, which are slow to load. Code that needs only a model's
structure uses the plain records of `graph` instead.
"""
