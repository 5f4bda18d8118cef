"""Fit the simulated AGX boards to published timings, and report the error on models left out."""
