import logging
import time
from itertools import islice
from threading import Condition
from typing import Literal, NamedTuple

from ._http import Http, TidingsError, segment
from .wire import Leased, Pulled

log = logging.getLogger("tidings")

# Short, as a stop waits for the pull: to abort it could strand what it had just leased.
WAIT = 1
MOST_PER_SETTLE = 10_000


class Outcome(NamedTuple):
    kind: Literal["ack", "release", "retry", "reject"]
    error: str | None = None


class Leases:
    """The deliveries that a worker holds: pulls them, renews them, and settles them in batches."""

    def __init__(self, http: Http, queue: str, lease: float) -> None:
        self._http = http
        self._path = f"/queues/{segment(queue)}"
        self._lease = lease
        self._changed = Condition()
        self._ends: dict[str, float] = {}  # When each token's lease ends, by this process's clock.
        self._outcomes: dict[str, Outcome] = {}
        self._closed = False

    def pull(self, type: str | None, most: int) -> list[Leased]:
        pull = {
            "types": None if type is None else [type],
            "max": most,
            "wait": f"{WAIT}s",
            "lease": f"{round(self._lease * 1000)}ms",
        }
        pulled: Pulled = self._http.once("POST", f"{self._path}/pull", pull, wait=WAIT)
        with self._changed:
            for delivery in pulled["deliveries"]:
                self._ends[delivery["token"]] = time.monotonic() + self._lease
        return pulled["deliveries"]

    def holds(self, token: str) -> bool:
        with self._changed:
            return self._ends.get(token, 0) > time.monotonic()

    def finish(self, token: str, outcome: Outcome) -> None:
        with self._changed:
            if token in self._ends:
                self._outcomes[token] = outcome
                self._changed.notify()

    def close(self) -> None:
        """Makes `keep` return once every outcome is settled, or its lease has run out."""
        with self._changed:
            self._closed = True
            self._changed.notify()

    def keep(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._outcomes or self._closed, self._lease / 6)
                if self._closed and not self._outcomes:
                    return
            try:
                self._settle()
            except TidingsError as error:
                if not error.temporary:
                    raise
                log.warning("cannot settle: %s", error)
                with self._changed:
                    self._forget([token for token in self._outcomes if not self.holds(token)])
                time.sleep(min(1, self._lease / 6))

    def _settle(self) -> None:
        now = time.monotonic()
        with self._changed:
            outcomes = dict(islice(self._outcomes.items(), MOST_PER_SETTLE))
            extend = [
                token
                for token, end in self._ends.items()
                if end - now < self._lease * 2 / 3 and token not in self._outcomes
            ][: MOST_PER_SETTLE - len(outcomes)]
        if not outcomes and not extend:
            return
        settle: dict[str, list[object]] = {"extend": [*extend]}
        for token, (kind, error) in outcomes.items():
            entry = token if error is None else {"token": token, "error": error}
            settle.setdefault(kind, []).append(entry)
        stale = self._http.once("POST", f"{self._path}/settle", settle)["stale"]
        with self._changed:
            self._ends.update(dict.fromkeys(extend, now + self._lease))
            self._forget([*outcomes, *stale])

    def _forget(self, tokens: list[str]) -> None:
        for token in tokens:
            self._ends.pop(token, None)
            self._outcomes.pop(token, None)
