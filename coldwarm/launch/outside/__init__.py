"""Trace, hide and cover the files of a start that lie outside its sandbox.

`tracer`, `trial` and `cover` are programs on the standard library that go in front of the
supervisor's command line. Each sets up before the supervisor starts, and so before any clock.
The parent needs only `prefixes` and `abilities`.
"""
