"""`rehearse`: starts on a cache that deployment has damaged."""
