"""Ways to spread a suite over many machines: shards and Ray."""
