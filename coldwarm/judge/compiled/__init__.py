"""Count each function's graphs, say what differed between them, and advise on it."""
