"""The command `compare`, which names the layers behind a difference in latency."""
