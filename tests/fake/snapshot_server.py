"""A server on the fake compiler that seeds its ids at import.

Usage: snapshot_server.py PORT [WHAT=VALUE...], where each WHAT is something that it holds.
"""

import fcntl
import http.server
import json
import mmap
import multiprocessing
import os
import random
import signal
import socket
import sys
import time
import uuid

import fakec

asked = dict(word.split("=", 1) for word in sys.argv[2:])
factor = fakec.build("double", (8,))
ids = random.Random()
if "seed" in asked:
    random.seed(asked["seed"])
if "tcp" in asked:
    database = socket.create_connection(("127.0.0.1", int(asked["tcp"])))
if "unix" in asked:
    agent = socket.socket(socket.AF_UNIX)
    agent.connect(asked["unix"])
if "writes" in asked:
    data = os.open(asked["writes"], os.O_RDWR)
if "lock" in asked:
    fcntl.flock(os.open(asked["lock"], os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX)
if "log" in asked:
    log = os.open(asked["log"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
if "pool" in asked:
    pool = multiprocessing.get_context("fork").Pool(2)
    named = multiprocessing.get_context("spawn").Lock()
    (entry,) = os.scandir(os.environ["FAKE_CACHE"])
    mapped = mmap.mmap(os.open(entry, os.O_RDONLY), 0, prot=mmap.PROT_READ)
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
ballast = os.urandom(int(asked.get("megabytes", 0)) << 20)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if "needs" in asked:
            database.sendall(b"query")
        if "log" in asked:
            os.write(log, b"asked\n")
        if "compiles" in asked:
            fakec.build("anew", (time.monotonic_ns(),))
        y = pool.apply(abs, [-2]) if "pool" in asked else 2
        body = {"y": y * factor, "id": ids.getrandbits(64), "fresh": uuid.uuid4().hex}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Server(http.server.HTTPServer):
    def server_bind(self):  # without the look-up of its own name
        super(http.server.HTTPServer, self).server_bind()


Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
