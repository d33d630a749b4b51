"""Paddle and CINN."""
