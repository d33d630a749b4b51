"""Caches that need no code: a variable moves each, and its files are the proof."""
