"""`routes`: starts from each way to ship compiled work."""
