"""A measured server's client. It runs in the parent, outside the measured processes."""
