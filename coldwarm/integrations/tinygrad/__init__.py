"""tinygrad, which keeps its kernels in one SQLite file."""
