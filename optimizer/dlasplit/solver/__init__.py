"""Finding the best plan under known costs, as a mixed-integer linear program (MILP).

`goal` says what is asked, `formulation` writes the MILP, `milp` passes it to HiGHS, and `solve`
keeps it small enough for a large graph.
"""
