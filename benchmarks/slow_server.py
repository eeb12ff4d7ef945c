"""A file server that waits 50 ms before each answer, and counts what it sends.

It ignores signatures, so it passes for S3 too. GET /count gives and resets the counts, and /token gives a token.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

LATENCY = 0.05
TOKEN = {"token": "sig=simulated", "msft:expiry": "2100-01-01T00:00:00Z"}
FIXED_HEADERS = 'Accept-Ranges: bytes\r\nETag: "0"\r\nLast-Modified: Sun, 01 Jan 2023 00:00:00 GMT\r\n'
sent = {"bytes": 0, "requests": 0}


async def answer(reader, writer):
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while request := (await reader.readuntil(b"\r\n\r\n")).decode():
            method, target = request.split()[:2]
            path = Path(sys.argv[1] + target.partition("?")[0])
            if target == "/count":
                writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(sent).encode())
                sent.update(bytes=0, requests=0)
                break
            await asyncio.sleep(LATENCY)
            sent["requests"] += 1
            if target.startswith("/token/"):
                writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(TOKEN).encode())
                break
            if not path.is_file():
                writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                continue
            size, part = path.stat().st_size, re.search(r"range: bytes=(\d+)-(\d+)", request, re.IGNORECASE)
            first, last = (int(part[1]), min(int(part[2]), size - 1)) if part else (0, size - 1)
            status = (
                f"206 Partial Content\r\nContent-Range: bytes {first}-{last}/{size}" if part else "200 OK"
            )
            writer.write(
                f"HTTP/1.1 {status}\r\n{FIXED_HEADERS}Content-Length: {last - first + 1}\r\n\r\n".encode()
            )
            if method == "GET":
                sent["bytes"] += last - first + 1
                with path.open("rb") as file:
                    await asyncio.get_running_loop().sendfile(writer.transport, file, first, last - first + 1)
    writer.close()


async def serve():
    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@contextmanager
def serving(folder):
    """The address, and a function that says what was sent since it was last called."""
    with subprocess.Popen([sys.executable, __file__, os.fspath(folder)], stdout=subprocess.PIPE) as process:
        url = f"http://127.0.0.1:{int(process.stdout.readline())}"
        try:
            yield url, lambda: json.load(urllib.request.urlopen(f"{url}/count"))
        finally:
            process.kill()


if __name__ == "__main__":
    asyncio.run(serve())
