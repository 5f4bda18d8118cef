"""The commands' side of the service: what they do under `--server`."""
