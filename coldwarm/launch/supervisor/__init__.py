"""Runs one start and sees to it that nothing of it outlives the start.

A process of its own, on the standard library: one line of JSON in, one out. As a subreaper it
inherits every orphan, so the start's processes are exactly its descendants. When its standard
input closes, because the parent was interrupted or killed, it ends them all. Being small, it also
keeps the parent's memory out of the child's peak, which Linux carries over an exec.
"""
