"""Caches outside the sandbox: how they are found, and which of them may be covered."""
