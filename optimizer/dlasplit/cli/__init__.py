"""The `dlasplit` command."""
