"""Servers on loopback: files with ranges and faults, and a real STAC API."""

import json
import os
import select
import shutil
import signal
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import shapely


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        self.body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.server.requests.append(self.path)
        answer = self.server.intercept(self)
        if answer == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return self.connection.close()
        status, content, *more_headers = answer if isinstance(answer, tuple) else self._file()
        if not isinstance(content, bytes):
            content = json.dumps(content).encode()
        headers = {"Accept-Ranges": "bytes", "ETag": '"0"', "Last-Modified": self.date_time_string(0)}
        headers.update(*more_headers)
        if status == 200 and "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            headers["Content-Range"] = f"bytes {first}-{min(last, len(content) - 1)}/{len(content)}"
            status, content = 206, content[first : last + 1]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if answer == "slow":
            for start in range(0, len(content), step := len(content) // 6 + 1):
                time.sleep(0.25)
                self.wfile.write(content[start : start + step])
        elif self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if answer in ("truncated", "stall") else content)
            time.sleep(4 * (answer == "stall"))
        return None

    do_GET = do_HEAD = do_POST = respond

    def do_CONNECT(self):
        """As a proxy, for another server on loopback."""
        self.server.requests.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as target:
            self.send_response(200)
            self.end_headers()
            other_end = {target: self.connection, self.connection: target}
            while content := (end := select.select(other_end, [], [])[0][0]).recv(2**16):
                other_end[end].sendall(content)

    def _file(self):
        path = self.server.folder / urlsplit(self.path).path.lstrip("/")
        return (200, path.read_bytes()) if path.is_file() else (404, b"")

    def log_message(self, *arguments):
        pass


class WebServer(ThreadingHTTPServer):
    """Serves a folder, over TLS if it is given a trustme certificate.

    `intercept(request)` may answer with (status, content), with headers as a third, or with "reset", "stall",
    "slow" or "truncated".
    """

    request_queue_size = 128

    def __init__(self, folder, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.requests = folder, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
            self.url = self.url.replace("http", "https")
        self.intercept = lambda request: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, *arguments):
        pass  # a client that gave up


def stac_answer(url, items, request):
    """A small STAC API that heeds dates, shapes, fields and paging. None for a request that is not for it."""
    search = {"rel": "search", "href": f"{url}/search", "method": "POST"}
    if request.path == "/":
        classes = [
            f"https://api.stacspec.org/v1.0.0/{part}" for part in ("item-search", "item-search#fields")
        ]
        return 200, {"stac_version": "1.0.0", "conformsTo": classes, "links": [search]}
    if request.path != "/search":
        return None
    query = request.body
    first, last = query["datetime"].split("/")
    shape = shapely.box(*query["bbox"]) if "bbox" in query else shapely.geometry.shape(query["intersects"])
    found = [
        only_fields(item, query["fields"]["include"]) if "fields" in query else item
        for item in items
        if first <= item["properties"]["datetime"] <= last
        and shape.intersects(shapely.geometry.shape(item["geometry"]))
    ]
    start, stop = query.get("start", 0), query.get("start", 0) + query["limit"]
    links = [search | {"rel": "next", "body": {"start": stop}, "merge": True}] if stop < len(found) else []
    repeated = max(start - 1, 0)  # as some servers do
    return 200, {"features": found[repeated:stop], "numberMatched": len(found), "links": links}


def only_fields(item, names):
    assets = {key: asset for key, asset in item["assets"].items() if f"assets.{key}" in names}
    return {"assets": assets} | {name: item[name] for name in names if name in item}


def hurry(monkeypatch):
    """Shorten every wait for a failing server."""
    from chla_cloud import http_settings
    from chla_cloud.imagery import files, tokens
    from chla_cloud.sources import json_requests

    monkeypatch.setattr(files, "RETRY_WAITS", (0.01,) * len(files.RETRY_WAITS))
    monkeypatch.setattr(json_requests, "RETRY_WAITS", (0.001,) * len(json_requests.RETRY_WAITS))
    monkeypatch.setattr(http_settings, "STALL_SECONDS", 1)
    monkeypatch.setattr(tokens, "PAUSE_AFTER_SUCCESS", 0.01)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def program(name):
    return shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))


@contextmanager
def serving(command, port=None, **options):
    """A program of this environment, from the moment that it listens."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen([program(command[0]), *map(str, command[1:])], **quiet, **options) as process:
        try:
            for _ in range(1200 if port else 0):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def stac_api(items_file):
    port = free_port()
    with serving(
        ["rustac", "serve", items_file, "--create-collections", "--addr", f"127.0.0.1:{port}"], port
    ):
        yield f"http://127.0.0.1:{port}"
