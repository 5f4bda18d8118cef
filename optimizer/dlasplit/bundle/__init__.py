"""Exporting one trial as a folder that needs no dlasplit."""
