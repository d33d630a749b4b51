"""`pack`: fill the caches, prove that they hit, and save them. Nothing is timed."""
