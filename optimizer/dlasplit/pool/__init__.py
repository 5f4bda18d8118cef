"""The boards of a running search: admitting them, scheduling jobs and checking answers."""
