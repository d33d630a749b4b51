"""Results as text, exports and pages."""
