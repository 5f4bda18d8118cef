"""Simulated Jetsons, for trying the tool and for tests. They build no engine."""
