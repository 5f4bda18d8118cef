"""`dlasplit serve`: a service that takes searches over HTTP and restarts them after faults."""
