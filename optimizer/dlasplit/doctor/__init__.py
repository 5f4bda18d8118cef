"""The command `doctor`, which checks whether this machine is fit to be a board."""
