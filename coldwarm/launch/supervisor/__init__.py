"""Runs one start and sees to it that nothing of it outlives the start.

A process of its own, on the standard library. As a subreaper it inherits every orphan, so the
start's processes are exactly its descendants. When its standard input closes, because the parent
was interrupted or killed, it ends them all. Being small, it also keeps the parent's memory out of
the child's peak, which Linux carries over an exec.

It reads one line of JSON, the request. For a server, the lines `answered` (the timeout begins
anew) and `stop` follow. It writes lines of JSON: `spawned`, `ready_line` and last the `report`.
"""
