"""Runs the installed package against the server that TIDINGS_BIN names."""

import os
import signal
import socket
import subprocess
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory
from threading import Barrier, Timer

from tidings_client import (
    Leased,
    ProblemError,
    Reject,
    Tidings,
    UnreachableError,
    Worker,
    sign_token,
)

KEY = "key-" * 10
SECRET = "secret-" * 6


class ClientTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = self.enterContext(TemporaryDirectory())
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.start()
        self.addCleanup(self.kill)
        self.tidings = self.client(KEY)
        self.tidings.inbox("ready").counts()

    def start(self) -> None:
        self.server = subprocess.Popen(
            [os.environ["TIDINGS_BIN"], "serve", "--listen", self.address, "--log", "error"],
            cwd=self.folder,
            env={"TIDINGS_API_KEY": KEY, "TIDINGS_TOKEN_SECRET": SECRET},
            stdout=subprocess.DEVNULL,
        )

    def kill(self) -> None:
        self.server.kill()
        self.server.wait()

    def client(self, key: str, retry_for: float = 30) -> Tidings:
        return self.enterContext(Tidings(f"http://{self.address}", key, retry_for=retry_for))

    def work(self, worker: Worker) -> None:
        watchdog = Timer(20, worker.stop)
        watchdog.start()
        self.addCleanup(watchdog.cancel)
        worker.run()

    def send_lane(self, *numbers: int) -> None:
        self.tidings.send_batch(
            {"id": str(n), "to": "queue:q", "order_key": "lane", "timestamp": n} for n in numbers
        )

    def state(self, id: str) -> tuple[str, int]:
        delivery = self.tidings.status(id)["deliveries"][0]
        return delivery["status"], delivery["attempts"]

    def test_an_item_follows_the_profile_the_preferences_and_a_correction(self) -> None:
        inbox = self.tidings.inbox("ana")
        self.assertEqual(inbox.update_profile(locale="de"), inbox.profile())
        self.assertEqual(inbox.set_preferences(muted=[{"category": "ads"}]), inbox.preferences())
        self.tidings.send(to="inbox:ana", category="ads")
        self.tidings.send(id="m", to=[{"address": "inbox:ana"}], title="Soon")
        self.tidings.correct("m", title="Here", translations={"de": {"title": "Da"}})
        self.assertEqual([item.get("title") for item in inbox.items()], ["Da"])

    def test_a_repeat_is_a_duplicate_and_a_change_is_a_typed_error(self) -> None:
        self.assertFalse(self.tidings.send(id="a/b ?é", to="queue:q", data=2**70)["duplicate"])
        self.assertTrue(self.tidings.send(id="a/b ?é", to="queue:q", data=2**70)["duplicate"])
        self.assertEqual(self.tidings.status("a/b ?é")["data"], 2**70)
        with self.assertRaises(ProblemError) as raised:
            self.tidings.send(id="a/b ?é", to="queue:other")
        self.assertEqual(
            (raised.exception.status, raised.exception.type), (409, "urn:tidings:conflict")
        )

    def test_a_send_outlasts_a_restart(self) -> None:
        self.kill()
        with self.assertRaises(UnreachableError):
            self.client(KEY, retry_for=0.1).send(to="inbox:a")
        with ThreadPoolExecutor() as threads:
            sending = threads.submit(lambda: self.tidings.send(to="inbox:a"))
            self.start()
            id = sending.result()["id"]
        self.assertEqual([item["id"] for item in self.tidings.inbox("a").items()], [id])

    def test_a_send_whose_answer_is_late_is_stored_once(self) -> None:
        self.server.send_signal(signal.SIGSTOP)
        Timer(1, self.server.send_signal, [signal.SIGCONT]).start()
        with Tidings(f"http://{self.address}", KEY, timeout=0.2) as impatient:
            impatient.send(to="inbox:a")
        self.assertEqual(self.tidings.inbox("a").counts()["total"], 1)

    def test_an_inbox_is_paged_polled_marked_and_deleted_from(self) -> None:
        inbox = self.tidings.inbox("driver:4/2")
        self.tidings.send_batch({"id": id, "to": "inbox:driver:4/2"} for id in "abc")
        self.assertEqual([item["id"] for item in inbox.items(limit=2)], ["c", "b", "a"])
        self.assertEqual(len(inbox.poll()["items"]), 3)
        self.assertEqual(inbox.mark(ids=["a"], read=True)["unread"], 2)
        self.assertEqual([item["id"] for item in inbox.items(unread=False)], ["a"])
        self.assertEqual(inbox.delete("b"), {"total": 2, "unread": 1, "unseen": 0})
        self.assertRaises(ValueError, inbox.delete, "..")
        self.assertEqual(inbox.subscribe("ops"), ["ops"])
        self.assertEqual(inbox.topics(), ["ops"])
        self.assertEqual(inbox.unsubscribe("ops"), [])

    def test_a_token_opens_only_its_inbox(self) -> None:
        for token in self.tidings.inbox("zoë").token()["token"], sign_token(SECRET, "zoë"):
            self.assertEqual(self.client(token).inbox("zoë").counts()["total"], 0)
            with self.assertRaisesRegex(ProblemError, "^403"):
                self.client(token).inbox("other").counts()

    def test_a_lane_stays_in_order_through_a_failure_and_a_reject(self) -> None:
        self.send_lane(3, 1, 2, 4)
        worker = self.tidings.worker("q")
        calls = []

        @worker.on("text", concurrency=4)
        def handle(delivery: Leased) -> None:
            calls.append((delivery["message"]["id"], delivery["attempt"]))
            if calls[-1] == ("2", 1):
                raise OSError("half a pair: \ud800")
            if calls[-1] == ("3", 1):
                raise Reject("never")
            if calls[-1] == ("4", 1):
                worker.stop()

        self.work(worker)
        self.assertEqual(calls, [("1", 1), ("2", 1), ("2", 2), ("3", 1), ("4", 1)])
        self.assertEqual(
            [self.state(id) for id in "234"], [("delivered", 2), ("dead", 1), ("delivered", 1)]
        )

    def test_leases_are_renewed_for_running_and_waiting_deliveries(self) -> None:
        self.send_lane(1, 2)
        worker = self.tidings.worker("q", lease=2)

        @worker.on()
        def handle(delivery: Leased) -> None:
            if delivery["message"]["id"] == "1":
                time.sleep(3)
            else:
                worker.stop()

        self.work(worker)
        self.assertEqual([self.state(id) for id in "12"], [("delivered", 1)] * 2)

    def test_an_async_handler_behind_a_lambda_acks_nothing(self) -> None:
        async def handle(delivery: Leased) -> None: ...

        self.send_lane(1)
        worker = self.tidings.worker("q")
        worker.on()(lambda delivery: handle(delivery))
        with self.assertRaises(TypeError):
            self.work(worker)
        self.assertEqual(self.state("1"), ("pending", 0))

    def test_what_a_busy_worker_cannot_start_goes_to_another(self) -> None:
        self.tidings.send_batch({"id": id, "to": "queue:q"} for id in "12")
        busy, other = self.tidings.worker("q"), self.tidings.worker("q")
        other.on()(lambda _: other.stop())

        @busy.on()
        def handle(delivery: Leased) -> None:
            self.work(other)
            self.assertEqual(self.state("2"), ("delivered", 1))
            busy.stop()

        self.work(busy)
        self.assertEqual(self.state("1"), ("delivered", 1))

    def test_each_type_has_its_own_concurrency(self) -> None:
        self.tidings.send_batch(
            {"id": id, "to": "queue:q", "type": id[0]} for id in ["a1", "a2", "b1", "b2"]
        )
        worker = self.tidings.worker("q")
        together = Barrier(3, action=worker.stop, timeout=10)
        worker.on("a")(lambda _: together.wait())
        worker.on("b", concurrency=2)(lambda _: together.wait())
        self.work(worker)
        self.assertEqual(
            [self.state(id)[0] for id in ["a1", "a2", "b1", "b2"]],
            ["delivered", "pending", "delivered", "delivered"],
        )

    def test_a_signal_finishes_what_began_and_gives_back_the_rest(self) -> None:
        self.send_lane(1, 2)
        worker = self.tidings.worker("q", lease=600)

        @worker.on()
        def handle(_: Leased) -> None:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.5)

        self.work(worker)
        self.assertEqual([self.state(id) for id in "12"], [("delivered", 1), ("pending", 0)])
        successor = self.tidings.worker("q")
        successor.on()(lambda _: successor.stop())
        self.work(successor)
        self.assertEqual(self.state("2"), ("delivered", 1))

    def test_a_worker_waits_for_a_server_that_is_away(self) -> None:
        self.send_lane(1)
        self.kill()
        worker = self.tidings.worker("q")
        worker.on()(lambda _: worker.stop())
        Timer(0.2, self.start).start()
        with self.assertLogs("tidings"):
            self.work(worker)
        self.assertEqual(self.state("1"), ("delivered", 1))

    def test_a_worker_with_a_wrong_key_raises(self) -> None:
        worker = self.client("wrong").worker("q")
        worker.on()(print)
        with self.assertRaisesRegex(ProblemError, "^401"):
            self.work(worker)
