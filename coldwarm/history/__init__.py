"""Runs against runs: series, change points, `compare` and `check`."""
