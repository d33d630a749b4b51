"""The comparison of runs: `compare` for two of them, and `check` for a store's history."""
