"""Servers on loopback: files with ranges and faults, and a real STAC API."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        self.body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.server.requests.append(self.path)
        status, content = self.server.intercept(self) or self._file()
        if not isinstance(content, bytes):
            content = json.dumps(content).encode()
        headers = {"Accept-Ranges": "bytes"}
        if status == 200 and "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            headers["Content-Range"] = f"bytes {first}-{min(last, len(content) - 1)}/{len(content)}"
            status, content = 206, content[first : last + 1]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = respond

    def _file(self):
        path = self.server.folder / urlsplit(self.path).path.lstrip("/")
        return (200, path.read_bytes()) if path.is_file() else (404, b"")

    def log_message(self, *arguments):
        pass


class WebServer(ThreadingHTTPServer):
    """Serves a folder. `intercept(request)` may answer with (status, content) instead."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.requests = folder, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.intercept = lambda request: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, *arguments):
        pass  # a client that gave up


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    """A program of this environment, from the moment that it listens."""
    program = Path(sys.executable).with_name(command[0])
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, *map(str, command[1:])], **quiet, **options) as process:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield process
        finally:
            process.kill()


@contextmanager
def stac_api(items_file):
    port = free_port()
    with serving(
        ["rustac", "serve", items_file, "--create-collections", "--addr", f"127.0.0.1:{port}"], port
    ):
        yield f"http://127.0.0.1:{port}"
