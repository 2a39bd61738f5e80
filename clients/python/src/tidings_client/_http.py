import json
import random
import time
from collections import deque
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from selectors import EVENT_READ, DefaultSelector
from typing import Any
from urllib.parse import quote, urlsplit


class TidingsError(Exception):
    """A call failed."""

    temporary = False


class UnreachableError(TidingsError):
    """No answer came. The call may or may not have taken effect."""

    temporary = True


class ProblemError(TidingsError):
    """The server answered with an error. Branch on `type` or `status`."""

    def __init__(self, status: int, type: str, detail: str, retry_after: float = 0) -> None:
        super().__init__(status, type, detail)
        self.status = status
        self.type = type
        self.detail = detail
        self.retry_after = retry_after
        # A proxy answers 502 or 504 while the server behind it restarts.
        self.temporary = status in (408, 429, 502, 503, 504)

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}"


def _problem(response: HTTPResponse, body: bytes) -> ProblemError:
    error = ProblemError(response.status, "about:blank", response.reason)
    with suppress(ValueError, KeyError, TypeError):  # A proxy's own error page.
        problem = json.loads(body)
        error = ProblemError(response.status, problem["type"], problem["detail"])
    with suppress(ValueError):
        error.retry_after = int(response.getheader("Retry-After", "0"))
    return error


def segment(name: str) -> str:
    """Encodes a name for a path. A proxy drops "." and "..", which would make it another call."""
    if name in ("", ".", ".."):
        raise ValueError(f"{name!r} is not a name")
    return quote(name, safe="")


class Http:
    """Calls under /v1, over connections that are kept open. Threads may share it."""

    def __init__(self, url: str, key: str, timeout: float, retry_for: float) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError("url must start with http:// or https:// and a host")
        key = key.strip()
        if not (key and key.isascii() and key.isprintable()):  # http.client's error would quote it.
            raise ValueError("key must be printable ASCII")
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._timeout = timeout
        self._retry_for = retry_for
        self._idle: deque[HTTPConnection] = deque()

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Makes a call that is safe to repeat."""
        deadline = time.monotonic() + self._retry_for
        pause = 0.05
        while True:
            try:
                return self.once(method, path, body)
            except TidingsError as error:
                left = deadline - time.monotonic()
                if not error.temporary or left <= 0:
                    raise
                asked = error.retry_after if isinstance(error, ProblemError) else 0
                time.sleep(min(left, max(asked, random.uniform(pause / 2, pause))))
                pause = min(pause * 2, 2)

    def once(self, method: str, path: str, body: object = None, *, wait: float = 0) -> Any:
        """Tries once. `wait` is how long the server may hold the call."""
        payload = None
        if body is not None:
            payload = json.dumps(
                body, ensure_ascii=False, allow_nan=False, separators=(",", ":")
            ).encode()
        connection = self._connection()
        try:
            connection.timeout = self._timeout + wait
            if connection.sock:
                connection.sock.settimeout(connection.timeout)
            connection.request(
                method, f"{self._url.path.rstrip('/')}/v1{path}", payload, self._headers
            )
            response = connection.getresponse()
            answer = response.read()
        except (OSError, HTTPException) as error:
            connection.close()
            raise UnreachableError(f"no answer from Tidings: {error}") from error
        self._idle.append(connection)
        if response.status >= 300:
            raise _problem(response, answer)
        try:
            return json.loads(answer)
        except ValueError as error:
            raise TidingsError("the answer is not JSON") from error

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _connection(self) -> HTTPConnection:
        try:
            connection = self._idle.pop()
        except IndexError:
            kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
            return kind(self._url.netloc)
        if connection.sock:
            with DefaultSelector() as selector:
                selector.register(connection.sock, EVENT_READ)
                if selector.select(0):  # The server has hung up. The next request connects anew.
                    connection.close()
        return connection
