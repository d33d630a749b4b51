"""Pure functions from evidence to verdicts, findings and statistics."""
