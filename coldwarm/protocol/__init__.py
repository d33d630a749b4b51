"""What the parent and the measured processes tell each other. Standard library only."""
