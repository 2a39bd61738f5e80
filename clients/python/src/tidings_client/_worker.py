import inspect
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import chain
from threading import current_thread, main_thread
from typing import TypeVar

from ._http import Http, TidingsError
from ._leases import Leases, Outcome, log
from .wire import Leased

Handler = Callable[[Leased], object]
H = TypeVar("H", bound=Handler)

# Seconds. What waits longer for a free thread goes back, so that another worker can take it.
_START_WITHIN = 0.5
_NOT_ASYNC = "a handler runs in a thread, and cannot be async or a generator"


class Reject(Exception):
    """Raise it from a handler when the message will never work. The delivery is dead at once."""


class Worker:
    """Runs handlers, in threads, on the deliveries of one queue."""

    def __init__(self, http: Http, queue: str, lease: float, batch: int) -> None:
        self._leases = Leases(http, queue, lease)
        self._batch = batch
        self._routes: dict[str | None, tuple[Handler, int]] = {}
        self._started = False
        self._stopping = False
        self._error: BaseException | None = None

    def on(self, type: str | None = None, *, concurrency: int = 1) -> Callable[[H], H]:
        """Decorates the handler of one type, or of all. To return acks, and to raise retries."""
        if callable(type):
            raise TypeError("write @worker.on(), with parentheses")
        if concurrency < 1:
            raise ValueError("concurrency must be at least 1")

        def register(handler: H) -> H:
            if inspect.iscoroutinefunction(handler):
                raise TypeError(_NOT_ASYNC)
            if self._started:
                raise RuntimeError("add handlers before the worker runs")
            if any(other == type or None in (other, type) for other in self._routes):
                raise ValueError("a type can have only one handler")
            self._routes[type] = (handler, concurrency)
            return handler

        return register

    def run(self) -> None:
        """Works until `stop` or, in the main thread, SIGINT or SIGTERM.

        Waits out a server that is away, and raises if one refuses a call.
        """
        if not self._routes:
            raise RuntimeError("the worker has no handler")
        if self._started:
            raise RuntimeError("a worker runs only once")
        self._started = True
        with _on_signal(self.stop), ThreadPoolExecutor(len(self._routes) + 1) as threads:
            self._watch(threads.submit(self._leases.keep))
            try:
                wait([self._watch(threads.submit(self._serve, type)) for type in self._routes])
            finally:
                self.stop()
                self._leases.close()
        if self._error:
            raise self._error

    def stop(self) -> None:
        """Makes `run` finish the handlers that have begun, give back the rest, and return."""
        self._stopping = True

    def _watch(self, task: Future[None]) -> Future[None]:
        def stop_if_failed(task: Future[None]) -> None:
            if error := task.exception():
                self._error = self._error or error
                self.stop()

        task.add_done_callback(stop_if_failed)
        return task

    def _serve(self, type: str | None) -> None:
        handler, concurrency = self._routes[type]
        active: set[Future[None]] = set()
        size = self._batch
        with ThreadPoolExecutor(concurrency) as threads:
            while not self._stopping:
                runs = deque(_runs_of(self._pull(type, size)))
                deadline, started = time.monotonic() + _START_WITHIN, 0
                while runs and len(active) < concurrency:
                    started += len(runs[0])
                    active.add(self._watch(threads.submit(self._work, runs.popleft(), handler)))
                    if len(active) >= concurrency:
                        active = wait(active, deadline - time.monotonic(), FIRST_COMPLETED).not_done
                size = started if runs else min(self._batch, size * 2)
                for delivery in chain.from_iterable(runs):
                    self._leases.finish(delivery["token"], Outcome("release"))
                if len(active) >= concurrency:
                    active = wait(active, return_when=FIRST_COMPLETED).not_done

    def _pull(self, type: str | None, size: int) -> list[Leased]:
        try:
            return self._leases.pull(type, size)
        except TidingsError as error:
            if not error.temporary:
                raise
            log.warning("cannot pull: %s", error)
            time.sleep(1)
            return []

    def _work(self, run: list[Leased], handler: Handler) -> None:
        going = True
        for delivery in run:
            token = delivery["token"]
            start = going and not self._stopping and self._leases.holds(token)
            outcome = self._attempt(delivery, handler) if start else Outcome("release")
            self._leases.finish(token, outcome)
            going = outcome.kind == "ack"

    def _attempt(self, delivery: Leased, handler: Handler) -> Outcome:
        id = delivery["message"]["id"]
        try:
            result = handler(delivery)
        except Exception as error:
            log.warning("message %r failed", id, exc_info=True)
            # A lone surrogate has no UTF-8, and would fail the whole settle.
            text = f"{type(error).__name__}: {error}"[:1000].encode(errors="replace").decode()
            return Outcome("reject" if isinstance(error, Reject) else "retry", text)
        # Behind a lambda or a decorator, such a handler returns before it has done anything.
        if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
            self._error = self._error or TypeError(_NOT_ASYNC)
            self.stop()
            return Outcome("release")
        return Outcome("ack")


def _runs_of(deliveries: list[Leased]) -> Iterable[list[Leased]]:
    """Each lane's deliveries in order, and each delivery with no lane on its own."""
    runs: dict[str | int, list[Leased]] = {}
    for position, delivery in enumerate(deliveries):
        lane = delivery.get("lane")
        runs.setdefault(position if lane is None else lane, []).append(delivery)
    return runs.values()


@contextmanager
def _on_signal(stop: Callable[[], None]) -> Iterator[None]:
    """The first signal calls `stop`. A second does what it did before."""
    numbers = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
    before = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def handle(*_: object) -> None:
        restore()
        stop()

    for number in numbers:
        signal.signal(number, handle)
    try:
        yield
    finally:
        restore()
