"""Choosing the best plan among the trials that a study has measured."""
