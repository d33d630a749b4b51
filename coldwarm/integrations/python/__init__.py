"""Plain NumPy code."""
