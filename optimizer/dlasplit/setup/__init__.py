"""Preparing a search: the model, its variants, its boards and its search space."""
