"""Exporting one trial as a bundle: a folder that can be deployed without dlasplit."""
