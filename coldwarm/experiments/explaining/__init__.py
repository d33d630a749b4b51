"""Cache keys in their stored form: those of a start, and those that a folder holds."""
