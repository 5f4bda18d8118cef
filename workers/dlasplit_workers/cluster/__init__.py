"""Boards in other processes and on other machines, reached over Ray."""
