"""INT8 scales."""
