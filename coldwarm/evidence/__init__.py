"""The frozen record of a start, its file, and the views on it."""
