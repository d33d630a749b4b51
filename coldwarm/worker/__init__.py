"""Runs inside the measured process, on any Python 3.10+ that has the framework and NumPy."""
