"""Fitting the simulator's speeds to published Jetson timings."""
