"""The commands `check` and `rewrite`, which say what the DLA can take of a model."""
