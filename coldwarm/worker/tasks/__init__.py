"""The tasks of a worker, one for each request in `coldwarm.protocol.requests`."""
