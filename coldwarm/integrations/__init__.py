"""Each folder here holds all that coldwarm knows of one framework or cache.

`integration.py` is data for the parent, and the registry fills in its `folder`. The other modules
run inside measured processes, unless `integration.py` imports them.
"""
