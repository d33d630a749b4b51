"""`--against`: the working tree and another revision, measured in turns."""
