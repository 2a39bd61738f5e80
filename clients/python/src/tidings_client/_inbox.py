from collections.abc import Iterator
from typing import Any, TypedDict, Unpack, cast
from urllib.parse import urlencode

from ._http import Http, segment
from .wire import (
    Counts,
    InboxPage,
    InboxToken,
    Item,
    Mark,
    Polled,
    Preferences,
    Profile,
    ProfilePatch,
)


class ItemFilter(TypedDict, total=False):
    limit: int
    """The size of a page."""
    unread: bool
    unseen: bool
    archived: bool
    category: str


class Inbox:
    """One recipient's inbox."""

    def __init__(self, http: Http, recipient: str) -> None:
        self._http = http
        self._path = f"/inboxes/{segment(recipient)}"

    def page(self, cursor: str | None = None, **filter: Unpack[ItemFilter]) -> InboxPage:
        """One page, newest first. `cursor` is the `next` of the page before."""
        query = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in {**filter, "cursor": cursor}.items()
            if value is not None
        }
        return cast(InboxPage, self._call("GET", f"/items?{urlencode(query)}"))

    def items(self, **filter: Unpack[ItemFilter]) -> Iterator[Item]:
        """Every item, newest first, fetched a page at a time."""
        cursor = None
        while True:
            page = self.page(cursor, **filter)
            yield from page["items"]
            if not (cursor := page.get("next")):
                return

    def counts(self) -> Counts:
        return cast(Counts, self._call("GET", "/counts"))

    def poll(self) -> Polled:
        """Takes unseen items and marks them seen. Not retried: that would hide a lost answer."""
        return cast(Polled, self._http.once("POST", f"{self._path}/poll"))

    def mark(self, **mark: Unpack[Mark]) -> Counts:
        return cast(Counts, self._call("POST", "/mark", mark)["counts"])

    def delete(self, id: str) -> Counts:
        return cast(Counts, self._call("DELETE", f"/items/{segment(id)}")["counts"])

    def topics(self) -> list[str]:
        return self._topics("GET", "")

    def subscribe(self, topic: str) -> list[str]:
        return self._topics("PUT", f"/{segment(topic)}")

    def unsubscribe(self, topic: str) -> list[str]:
        return self._topics("DELETE", f"/{segment(topic)}")

    def profile(self) -> Profile:
        return cast(Profile, self._call("GET", "/profile"))

    def update_profile(self, **patch: Unpack[ProfilePatch]) -> Profile:
        """Changes the fields that are given. `None` clears one."""
        return cast(Profile, self._call("PATCH", "/profile", patch))

    def preferences(self) -> Preferences:
        return cast(Preferences, self._call("GET", "/preferences"))

    def set_preferences(self, **preferences: Unpack[Preferences]) -> Preferences:
        """Replaces them all."""
        return cast(Preferences, self._call("PUT", "/preferences", preferences))

    def token(self, expires_in: int = 3600) -> InboxToken:
        """Asks the server for a token that opens only this inbox, for `expires_in` seconds."""
        return cast(InboxToken, self._call("POST", "/token", {"expires_in": expires_in}))

    def _topics(self, method: str, path: str) -> list[str]:
        return cast(list[str], self._call(method, f"/topics{path}")["items"])

    def _call(self, method: str, path: str, body: object = None) -> Any:
        return self._http.call(method, self._path + path, body)
