"""What each generation of the DLA can run.

The rules are rows in `table`, whose docstring says how to add one. They are written with the
functions of `checks`, and `rules.refusals` applies them to a graph.
"""
