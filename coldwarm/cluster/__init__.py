"""A suite on many machines: shards and Ray."""
