"""Models, boards and paths that several test files share."""
