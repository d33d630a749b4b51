"""The frozen record of a start, and the views on it."""
