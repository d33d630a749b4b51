"""What a worker can be asked to do: see `coldwarm.protocol.requests`."""
