"""Models, boards and helpers that several test files, or tests and benchmarks, share."""
