"""A cluster of simulated boards in network namespaces, and the faults to inject into it."""
