"""The client of the service: what the commands do under `--server`."""
