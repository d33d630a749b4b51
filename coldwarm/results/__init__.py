"""The typed result model, its files and the store."""
