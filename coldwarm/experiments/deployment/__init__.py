"""Drills and routes: starts on a cache that has been shipped, or harmed."""
