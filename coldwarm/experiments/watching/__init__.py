"""`watch`: the result of one start on its own caches, with no cold start to compare it with."""
