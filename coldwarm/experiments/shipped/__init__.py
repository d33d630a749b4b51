"""`exec --image`: a new container with the image's own caches, beside the cold and warm starts."""
