"""`--image`: a host on which each start is a new container, driven through an engine's commands."""
