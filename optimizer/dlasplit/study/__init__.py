"""What a study stores, and what is read from it."""
