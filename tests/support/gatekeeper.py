"""An HTTP cache whose writes can be held up or refused, which no real server offers."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Refusal:
    status: int
    retry_after: str = ""


class _Handler(BaseHTTPRequestHandler):
    server: "Gatekeeper"

    def _etag(self) -> str | None:
        body = self.server.files.get(self.path)
        return None if body is None else f'"{hashlib.sha256(body).hexdigest()}"'

    def _answer(self, status: int, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("ETag", self._etag() or "")
        self.send_header("x-goog-generation", str(self.server.generations[self.path]))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _refused(self) -> bool:
        if refusal := self.server.refuses(self):
            self.send_response(refusal.status)
            if refusal.retry_after:
                self.send_header("Retry-After", refusal.retry_after)
            self.end_headers()
        return bool(refusal)

    def do_GET(self) -> None:
        with self.server.lock:
            if self._refused():
                return
            body = self.server.files.get(self.path)
            self._answer(404 if body is None else 200, body or b"")

    def do_PUT(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.holds(self):
            with self.server.lock:
                self.server.held += 1
            self.server.gate.wait(60)
        with self.server.lock:
            if self._refused():
                return None
            etag = self._etag()
            changed = self.headers.get("If-Match", etag) != etag
            if changed or (etag and "If-None-Match" in self.headers):
                return self._answer(412)
            self.server.files[self.path] = body
            self.server.generations[self.path] += 1
            return self._answer(200)

    def log_message(self, *_: object) -> None:
        pass


class Gatekeeper(ThreadingHTTPServer):
    """A PUT for which `holds` is true waits until `gate` is set. Conditions work as in S3."""

    request_queue_size = 128

    def __init__(self, gate: threading.Event) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.gate = gate
        self.holds: Callable[[BaseHTTPRequestHandler], bool] = lambda _: True
        # Called under `lock` for each request.
        self.refuses: Callable[[BaseHTTPRequestHandler], Refusal | None] = lambda _: None
        self.held = 0
        self.files: dict[str, bytes] = {}
        self.generations: Counter[str] = Counter()
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.gate.set()
        self.shutdown()
        self.server_close()
