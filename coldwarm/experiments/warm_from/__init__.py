"""`exec --warm-from`: warm starts on copies of folders that the user has filled."""
