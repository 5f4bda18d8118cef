"""The functions of the Python API, which the command line and the service also call."""
