"""Real programs under the supervisor, with nothing else of coldwarm round them."""

import contextlib
import os
import socket
import sys
import textwrap

import psutil

from coldwarm.launch.plan import Command
from coldwarm.launch.process import SupervisedProcess


def python(source, *args):
    return [sys.executable, "-S", "-u", "-c", textwrap.dedent(source), *map(str, args)]


def begin(folder, argv, timeout=60, ready_when=None, ready_port=None, http=None, **options):
    command = Command(tuple(argv), ready_when, ready_port, http)
    return SupervisedProcess(command, os.environ, log=folder / "log", timeout=timeout, **options)


def supervise(folder, argv, **options):
    with begin(folder, argv, **options) as process:
        return process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
