"""Taichi."""
