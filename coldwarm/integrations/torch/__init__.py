"""PyTorch: torch.compile, its extensions and its smaller caches."""
