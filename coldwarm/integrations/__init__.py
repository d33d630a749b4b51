"""One folder for each framework or cache, with all that coldwarm knows of it.

`integration.py` is data for the parent. The other modules run inside measured processes, unless
`integration.py` imports them.
"""
