"""Placement search for the DLA and GPU of an NVIDIA Jetson."""
