"""Simulated boards whose true costs are known, and a harness that runs searches on them."""
