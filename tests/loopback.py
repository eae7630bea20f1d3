"""A loopback HTTP server with scriptable faults and a request log.

::

    with LoopbackServer({"data/a.zip": zip_bytes({"a.txt": b"a"})}) as server:
        server.fail("data/a.zip", 503, "cut")  # The third request succeeds.
        monkeypatch.setattr(module, "BASE_URL", server.url + "data/")
        ...
        assert server.paths == ["data/a.zip"] * 3

While a server runs, this process notes its pauses between retries in ``pauses`` instead of
making them, and any request to another host fails the test before it is sent.
"""

import hashlib
import io
import threading
import zipfile
from collections import defaultdict, deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import pytest
from requests.adapters import HTTPAdapter

from skstrf.datasets import _transfer

HTML_PAGE = b"<!DOCTYPE html>\n<html><body>Please try again later.</body></html>"


def checksum(content, algorithm="sha256"):
    return f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"


def zip_bytes(members):
    """Make a zip archive from ``{name: bytes or Path}``."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.read_bytes() if isinstance(content, Path) else content)
    return buffer.getvalue()


@dataclass
class Request:
    path: str
    query: str
    headers: dict


class LoopbackServer:
    """Serve ``files``: ``{path: bytes or Path}``, which may be changed later, or a folder.

    ``url`` ends in a slash. Paths have no leading slash and no query.
    """

    def __init__(self, files=None, *, ranges=True):
        if isinstance(files, Path):
            files = {p.relative_to(files).as_posix(): p for p in files.rglob("*") if p.is_file()}
        self.files = {} if files is None else files
        self.ranges = ranges
        self.requests = []
        self.pauses = []
        self.release = threading.Event()
        self._faults = defaultdict(deque)
        self._always = {}

    @property
    def paths(self):
        """The path of every request so far."""
        return [request.path for request in self.requests]

    def fail(self, path, *faults):
        """Answer the next requests for ``path`` with one fault each.

        A fault is an HTTP status; ``(status, headers)``; "cut" (half of the body); "html" (an
        error page with status 200); "corrupt" (one byte changed); "stall" (no answer); or "hold"
        (half of the body, and the rest once ``release`` is set).
        """
        self._faults[path].extend(faults)

    def fail_always(self, path, fault):
        """Answer every request for ``path`` with ``fault``, until this is called with None."""
        self._always[path] = fault

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,))
        self._thread.start()
        self._patch = pytest.MonkeyPatch()
        clock = SimpleNamespace(sleep=self.pauses.append)
        self._patch.setattr("pooch.core.time", clock)
        self._patch.setattr(_transfer, "time", clock)
        send = HTTPAdapter.send

        def send_locally(adapter, request, **options):
            assert urlsplit(request.url).hostname == "127.0.0.1", request.url
            return send(adapter, request, **options)

        self._patch.setattr(HTTPAdapter, "send", send_locally)
        self._patch.setenv("no_proxy", "127.0.0.1")
        return self

    def __exit__(self, *exception):
        self._patch.undo()
        self.release.set()
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        owner = self.server.owner
        parts = urlsplit(self.path)
        path = unquote(parts.path).lstrip("/")
        owner.requests.append(Request(path, parts.query, dict(self.headers)))
        queue = owner._faults[path]
        fault = queue.popleft() if queue else owner._always.get(path)
        try:
            self._answer(owner, path, fault)
        except ConnectionError:
            self.close_connection = True

    def _answer(self, owner, path, fault):
        if fault is None and path not in owner.files:
            fault = 404
        if fault == "stall":
            owner.release.wait()
        elif fault == "html":
            self._send(200, {"Content-Type": "text/html"}, HTML_PAGE)
        elif isinstance(fault, int):
            self._send(fault, {}, HTML_PAGE)
        elif isinstance(fault, tuple):
            self._send(*fault, HTML_PAGE)
        else:
            self._send_file(owner, owner.files[path], fault)

    def _send_file(self, owner, content, fault):
        body = content.read_bytes() if isinstance(content, Path) else content
        status, headers = 200, {"ETag": f'"{hashlib.sha1(body).hexdigest()}"'}
        if fault == "corrupt":
            body = body[:-1] + bytes([body[-1] ^ 1])
        unchanged = self.headers.get("If-Range", headers["ETag"]) == headers["ETag"]
        if owner.ranges and "Range" in self.headers and unchanged:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            if start >= len(body):
                return self._send(416, {"Content-Range": f"bytes */{len(body)}"}, b"")
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            status, body = 206, body[start:]
        half = len(body) // 2
        self._send(status, headers, body, half if fault in ("cut", "hold") else None)
        if fault == "hold":
            owner.release.wait()
            self.wfile.write(body[half:])

    def _send(self, status, headers, body, n_bytes=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:n_bytes])
