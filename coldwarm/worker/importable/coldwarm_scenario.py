"""What a spawned process imports when it unpickles a class or a function of the scenario file."""

from coldwarm.worker.loader import run_file_in_child

run_file_in_child()
