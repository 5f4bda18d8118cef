"""The choices that a search may make for a graph on a board."""
