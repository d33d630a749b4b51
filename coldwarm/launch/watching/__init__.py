"""One start where it is, for `watch`: with its own caches, input, output and signals.

The program waits for all that comes before its spawn, so `program`, `relay` and `parent` import
little. The rest is imported while the program runs.
"""
