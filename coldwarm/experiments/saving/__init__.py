"""The one writer of the folders that `tune` and `routes` save, which start without coldwarm."""
