"""Models made in code, for trying the tool without one of your own."""
