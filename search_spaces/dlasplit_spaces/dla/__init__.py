"""What each generation of the DLA can run."""
