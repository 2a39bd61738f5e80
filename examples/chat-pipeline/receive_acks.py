#!/usr/bin/env python3
"""The sender's side: prints the id of each message that has been handled."""

import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Acks(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        # Closing with the body unread could reset the connection and lose the answer.
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.path.startswith("/ack/"):
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        print(f"acked {unquote(self.path.removeprefix('/ack/'))!r}", flush=True)
        self.send_response(HTTPStatus.NO_CONTENT)
        self.end_headers()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8001
    with ThreadingHTTPServer(("127.0.0.1", port), Acks) as server:
        print(f"Waiting for acks on 127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
