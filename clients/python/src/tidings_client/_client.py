from collections.abc import Iterable
from typing import Self, Unpack, cast
from uuid import uuid4

from ._http import Http, segment
from ._inbox import Inbox
from ._worker import Worker
from .wire import Accepted, Correction, Message, MessageStatus


def _with_id(message: Message) -> dict[str, object]:
    """An id made before the first try lets the server recognise a repeat."""
    return {**message, "id": message.get("id") or str(uuid4())}


class Tidings:
    """A client of one Tidings server. Threads may share it; make a new one after a fork.

    `key` is the admin key or a recipient's token. One try waits `timeout` seconds for its answer,
    and a server that is unreachable or unavailable is tried for `retry_for` seconds.
    """

    def __init__(self, url: str, key: str, *, timeout: float = 30, retry_for: float = 30) -> None:
        self._http = Http(url, key, timeout, retry_for)

    def send(self, **message: Unpack[Message]) -> Accepted:
        """Returns once the message is on the server's disk."""
        return cast(Accepted, self._http.call("POST", "/messages", _with_id(message)))

    def send_batch(self, messages: Iterable[Message]) -> list[Accepted]:
        """Stores all of the messages or none. The results are in the same order."""
        batch = {"messages": [_with_id(message) for message in messages]}
        return cast(list[Accepted], self._http.call("POST", "/batches", batch)["results"])

    def status(self, id: str) -> MessageStatus:
        """A message, with the state of each of its deliveries."""
        return cast(MessageStatus, self._http.call("GET", f"/messages/{segment(id)}"))

    def correct(self, id: str, **correction: Unpack[Correction]) -> MessageStatus:
        """Changes what a message says, in every inbox that has it. `None` clears a field."""
        return cast(MessageStatus, self._http.call("PATCH", f"/messages/{segment(id)}", correction))

    def inbox(self, recipient: str) -> Inbox:
        return Inbox(self._http, recipient)

    def worker(self, queue: str, *, lease: float = 30, batch: int = 100) -> Worker:
        """A worker that pulls up to `batch` deliveries at once, for `lease` seconds at a time."""
        return Worker(self._http, queue, lease, batch)

    def close(self) -> None:
        """Closes the connections that are kept open."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
