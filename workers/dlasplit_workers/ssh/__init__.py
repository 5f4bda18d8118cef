"""Boards that are reached with the system's `ssh`, and on which nothing is installed."""
