"""The search space: the plans that a search may try for a model on a board.

`definition` and `file` read what the user asks for. `pins`, `build` and `options` combine that with
what the board supports. The result is the `SearchSpace` of `records`; start reading there.
"""
