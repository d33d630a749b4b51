"""A spawned process imports this when it unpickles a class or function of the scenario file."""

from coldwarm.worker.loader import run_file_in_child

run_file_in_child()
