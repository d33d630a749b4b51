"""The route that starts from a snapshot of the ready process, made with the user's CRIU."""
