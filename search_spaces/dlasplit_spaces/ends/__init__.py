"""Cutting the pre- and post-processing off a model, so that the DLA can run all that is left.

`obstacles` names what the DLA refuses, `cut` finds where to cut, `files` writes the three parts,
and `host` runs the two ends.
"""
