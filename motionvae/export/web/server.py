"""Serving a page's directory on the loopback interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"


class _LoopbackRequestHandler(SimpleHTTPRequestHandler):
    # Windows' registry may map .js to text/plain, which browsers refuse as modules.
    extensions_map = {".js": "text/javascript"}  # noqa: RUF012

    def send_head(self) -> Any:
        """Refuse any other Host header: by DNS rebinding, a site could read the user's avatar."""
        if urlsplit(f"//{self.headers['Host']}").hostname not in (LOOPBACK, "localhost"):
            return self.send_error(HTTPStatus.FORBIDDEN)
        return super().send_head()

    def log_message(self, *_: Any) -> None:
        """Log nothing."""


@contextmanager
def serve_directory(directory: Path, port: int = 0) -> Iterator[str]:
    """Serve `directory` from a thread, and yield its URL. With `port` 0 any free port is used."""
    handler = partial(_LoopbackRequestHandler, directory=str(directory))
    with ThreadingHTTPServer((LOOPBACK, port), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}/"
        finally:
            server.shutdown()
