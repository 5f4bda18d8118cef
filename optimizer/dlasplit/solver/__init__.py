"""Finding the best plan under known costs, as a mixed-integer linear program (MILP)."""
