"""The program that takes a snapshot and restores it. A copy of it lies beside each image.

It needs only the standard library of Python 3.10. It runs the user's program in a PID namespace of
its own, so it can reach no other process, and the kernel ends them all when it ends.
"""
