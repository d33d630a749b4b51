"""JAX and XLA."""
