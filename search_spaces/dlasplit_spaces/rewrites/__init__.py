"""Rewrites: changes to a graph that keep its results and suit the DLA or the GPU better.

`catalog` lists the rewrites and says how to add one. `apply` finds and applies them, `verify`
checks each one numerically, and `variants` makes the rewritten models that a search tries.
"""
