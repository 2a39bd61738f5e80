"""The app's back end: serves a driver's page, and tokens for that driver's inbox."""

import html
import os
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template
from urllib.parse import quote
from urllib.request import Request, urlopen

FOLDER = Path(__file__).parent
TIDINGS = os.environ.get("TIDINGS_URL", "http://127.0.0.1:7470")
KEY = os.environ.get("TIDINGS_API_KEY") or (
    (FOLDER / "tidings-data/api-key").read_text().strip()
)
# A real app takes this from its session, and never from what the browser asks for.
SIGNED_IN = "driver:42"


def page(recipient: str) -> bytes:
    template = Template((FOLDER / "driver.html").read_text(encoding="utf-8"))
    return template.substitute(
        server=html.escape(TIDINGS), recipient=html.escape(recipient)
    ).encode()


def token(recipient: str) -> bytes:
    """The key stays here. The browser gets a token, which opens this one inbox."""
    request = Request(
        f"{TIDINGS}/v1/inboxes/{quote(recipient, safe='')}/token",
        data=b'{"expires_in": "15m"}',
        headers={"Authorization": f"Bearer {KEY}"},
    )
    with urlopen(request, timeout=10) as answer:
        return bytes(answer.read())


class App(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/":
            self.answer("text/html; charset=utf-8", page(SIGNED_IN))
        elif self.path == "/inbox-token":
            try:
                self.answer("application/json", token(SIGNED_IN))
            except OSError as error:
                self.send_error(HTTPStatus.BAD_GATEWAY, explain=f"Tidings: {error}")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def answer(self, content_type: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
    with ThreadingHTTPServer(("127.0.0.1", port), App) as server:
        print(f"Open http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
