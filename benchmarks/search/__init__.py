"""How few builds each way of searching needs: `python -m benchmarks.search`."""
