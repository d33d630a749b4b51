"""The one writer of the folders that `pack`, `tune` and `routes` save. They need no coldwarm."""
