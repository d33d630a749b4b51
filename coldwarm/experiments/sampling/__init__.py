"""`run` and `exec`: samples of a cold start and the warm starts on its cache."""
