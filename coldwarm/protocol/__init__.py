"""What the parent and the measured processes tell each other. It needs no other package."""
