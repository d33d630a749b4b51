"""Plans, sandboxes and processes: all that runs in the parent to get evidence."""
