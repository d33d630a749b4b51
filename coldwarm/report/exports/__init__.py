"""Results in the formats of other tools. Each format is one function, named in cli/export.py."""
