"""The fault benchmark: a search on a cluster in network namespaces. It needs root."""
