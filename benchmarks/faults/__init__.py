"""A head and its boards on one machine, each with a network and a disk of its own. Needs root."""
