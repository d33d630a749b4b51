"""PyTensor. Its Numba linker is counted as Numba."""
