"""Steady-state timing inside the measured process. `passes.Passes` is the way in."""
