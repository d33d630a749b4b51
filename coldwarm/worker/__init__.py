"""The worker runs a scenario in the measured process, on any Python 3.10+ that has NumPy."""
