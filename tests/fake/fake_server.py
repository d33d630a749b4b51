"""A server that listens at once, is healthy later, and is slow on its first request.

Usage: fake_server.py PORT [CERTIFICATE]. It prints the monotonic time of what it does.
"""

import collections
import http.server
import json
import os
import sys
import time

calls = collections.Counter()


def note(event):
    print(event, time.monotonic(), flush=True)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        calls[path] += 1
        if path in ("/health", "/warming") and calls[path] <= 3:
            self.answer(503)
        elif path == "/loading" and calls[path] <= 3:
            self.answer(404)
        elif path in ("/health", "/warming", "/loading"):
            note("healthy")
            self.answer(200)
        elif path == "/predict":
            time.sleep(0.3 if calls[path] == 1 else 0.01)
            self.answer(200, {"data": data.decode(), "path": self.path, **self.headers})
        elif path in ("/stream", "/broken"):
            self.send_response(200)
            self.send_header("Content-Length", "18")
            self.end_headers()
            for number in (1, 2) if path == "/stream" else (1,):
                time.sleep(0.3)
                note(f"event{number}")
                self.wfile.write(b"data: %d\n\n" % number)
        elif path == "/hints":
            self.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n" * 2)
            self.answer(200, {"y": 2})
        elif path in ("/gives-up", "/gives-up-late"):
            self.answer(200)
            self.wfile.write(b"data: %s\n\n" % (b"1" * (9 << 20 if "late" in path else 1)))
            self.wfile.write(b'data: {"error": {"message": "no memory"}}\n\ndata: [DONE]\n\n')
        elif path == "/moved":
            self.answer(307, Location="/health")
        elif path == "/fails" or (path == "/once" and calls[path] > 1):
            print("ValueError: no weights", file=sys.stderr, flush=True)
            self.answer(500, {"detail": "no model"})
        elif path == "/dies":
            print("out of luck", file=sys.stderr, flush=True)
            os._exit(9)
        elif path == "/hangs":
            time.sleep(600)
        else:
            self.answer(200 if path == "/once" else 503 if path == "/never" else 404)

    do_POST = do_GET

    def answer(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def log_message(self, *_):
        pass


class Server(http.server.HTTPServer):
    def server_bind(self):  # without the look-up of its own name
        super(http.server.HTTPServer, self).server_bind()


note("starting")
server = Server(("127.0.0.1", int(sys.argv[1])), Handler)
if len(sys.argv) > 2:
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[2])
    server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
