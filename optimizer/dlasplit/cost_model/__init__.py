"""The guided search: a cost model that is learned from the trials, and a solver that uses it."""
